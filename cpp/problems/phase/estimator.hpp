// One signal of a phase retrieval, as `solve` sees it.
#pragma once

#include "problems/phase/signal.hpp"

namespace ff {

class PhaseEstimator final : public Estimator {
 public:
  PhaseEstimator(const Model& model, Signal& signal);

  Census census(const Vector& x) const override { return signal_.census(model_, x); }
  Data data() const override;
  Vector predict(const Vector& x) override;
  std::unique_ptr<Estimator> with_data(Data data, Monitor& side) override;
  double distance(const Vector& x, const Vector& home) const override {
    return model_.distance(x, home);
  }

  std::vector<StartRule> starts() override;
  Outcome refit(Vector& x, const Effort& effort) override;
  Minimum minimize_from(Vector start) override;

  bool precondition() override { return signal_.whiten(model_); }
  Stability probe(const Minimum& fit) override;
  void adopt(const Minimum& minimum) override;
  bool is_typical(const Minimum& minimum) override;
  double contrast(const Minimum& minimum) override;
  std::optional<double> textbook_error(const Minimum& minimum) override;
  std::vector<Vector> rivals(const Vector& x) override;
  Vector perturbed(const Vector& x, double size) override;
  Vector baseline() override;

 private:
  const Model& model_;
  Signal& signal_;
  std::unique_ptr<Signal> owned_;  // in a side problem
};

}  // namespace ff
