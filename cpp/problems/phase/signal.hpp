// One signal's data and current fit, and the model that the signals of a batch share.
// Inside a solve the amplitudes are of order 1, and so is |x|.
#pragma once

#include <mutex>

#include "operators/geometry.hpp"
#include "operators/refinement.hpp"
#include "problems/phase/request.hpp"
#include "solve/census.hpp"

namespace ff {

struct Model {
  Model(const Operator& op, const PhaseRequest& request, Index rank);

  const Operator& op;
  const PhaseRequest& request;
  const Index rank;
  const Geometry plain;
  double moving;  // real components of one vector that are unknown

  // Set from the first signal of a batch, for the rest.
  bool identifies_signals = false, awkward = false;

  Index width() const { return rank * op.parts(); }
  Index size() const { return rank * op.length(); }
  bool constrained() const { return request.nonnegative || request.sparsity > 0; }

  // Found on first use, by whichever thread asks.
  const Geometry& careful(Monitor& monitor) const;

  // Onto the non-negative vectors if asked for, then those with `sparsity` entries unless that is
  // 0.
  void project(Vector& x, Index sparsity) const;

  // Relative to |reference|, up to a unitary mixing of the vectors.
  double distance(const Vector& x, const Vector& reference) const;

 private:
  mutable std::once_flag once_;
  mutable std::optional<Geometry> careful_;
};

struct Signal {
  // Reads signal `index` of the request. Throws on an infinity or a negative amplitude.
  Signal(const Model& model, Index index, Random random);
  // An unreported problem on the rows that `other` keeps, with these amplitudes.
  Signal(const Signal& other, Buffer<double> amplitude, Random random);

  const double* raw = nullptr;  // the user's data
  double unit = 1;              // the user's amplitude that is 1 here
  Index rows;
  Buffer<double> amplitude;  // 0 where missing
  Buffer<double> observed;   // 1 or 0; empty if nothing is missing
  Index observed_count;

  Buffer<double> weight;        // of each row in the present fit; empty if all are 1
  double mass = 0, energy = 0;  // sums of the weights, and of weight * amplitude^2

  double ceiling = INFINITY;  // the amplitude at which the detector saturates, once looked for

  Vector x;
  double residual = 1;
  bool settled = false;   // the last descent reached a minimum
  Buffer<double> fitted;  // |A x| when last measured

  Refinement refinement;
  Monitor monitor;
  Random random;

  void set_weight(Buffer<double> weights);
  bool is_observed(Index i) const { return observed.empty() || observed[i] > 0; }
  double weight_of(Index i) const { return weight.empty() ? 1 : weight[i]; }
  double typical() const { return std::sqrt(energy / mass); }
  // A fit that sets every lit row aside explains nothing.
  double relative(double misfit) const { return energy > 0 ? std::sqrt(misfit / energy) : 1; }

  // Signed, in this signal's units; 0 where missing. Made on first use.
  const double* intensity(const Model& model);

  // A loss of that kind on this signal's data and weights.
  Loss loss(LossKind kind) const {
    return {.kind = kind, .amplitude = amplitude.data(), .weight = weight.data(), .stride = rows};
  }

  Census census(const Model& model) const;
  Goal goal(const Model& model, double amplification = 1) const;

  Vector in_user_units(const Model& model, const Vector& estimate) const;
  // Records an iteration that ended at `estimate`.
  bool step(const Model& model, const std::function<Vector()>& estimate);

 private:
  Buffer<double> intensity_;
};

using Signals = std::vector<Signal*>;

// Evenly spaced rows, enough for a quantile.
inline Index sampling_step(Index rows, Index samples) {
  return rows <= 2 * samples ? 1 : rows / samples | 1;
}

}  // namespace ff
