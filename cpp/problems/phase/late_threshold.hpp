// Gradients whose truncation threshold is a statistic of all of A x, in about one pass: sweep with
// a guess at the threshold, then correct the few rows that fell on the wrong side of it.
#pragma once

#include "operators/operator.hpp"

namespace ff {

class LateThreshold {
 public:
  enum class Statistic { kMeanIntensityMisfit, kMedianIntensityMisfit, kMedianAmplitudeMisfit };

  LateThreshold(const Operator& op, Statistic statistic) : op_(op), statistic_(statistic) {}

  // Runs `loss` with its constant `slot` set to `factor` times the statistic.
  Sums gradient(const Vector& x, Loss loss, int slot, double factor, Vector& gradient);

  double statistic() const { return last_; }
  double passes() const { return passes_; }  // of the last call

 private:
  double guess(const Vector& x, const Loss& loss);
  double statistic_of(std::vector<double>& misfits) const;
  double misfit_of(const Loss& loss, Index i, double modulus) const;

  const Operator& op_;
  Statistic statistic_;
  double last_ = -1, before_last_ = -1, passes_ = 0;
  Vector products_, moduli_, guessed_;
  std::vector<double> misfits_;
};

// The loss of truncated Wirtinger flow at a point of that norm; constant 2 is left to be found.
inline Loss truncated_loss(Loss loss, double norm, double lower, double upper) {
  loss.kind = LossKind::kTruncatedIntensity;
  loss.constants[0] = lower * norm;
  loss.constants[1] = upper * norm;
  return loss;
}

}  // namespace ff
