// One signal's data and current fit, and the model that the signals of a batch share.
// Inside a solve the amplitudes are of order 1, and so is |x|.
#pragma once

#include <mutex>

#include "operators/geometry.hpp"
#include "operators/refinement.hpp"
#include "problems/phase/request.hpp"
#include "solve/estimator.hpp"

namespace ff {

struct Model {
  Model(const Operator& op, const PhaseRequest& request, Prior prior);

  const Operator& op;
  const PhaseRequest& request;
  const Prior prior;
  const Geometry plain;  // what is known of A without a pass
  double moving;         // real components of one vector that are unknown

  // What the first signal of a batch has shown about A, for the rest.
  bool identifies_signals = false;
  bool needs_whitening = false;

  Index width() const { return prior.rank * op.parts(); }
  Index size() const { return prior.rank * op.length(); }
  bool constrained() const { return prior.nonnegative || prior.sparsity > 0; }

  // Masks are exactly white already, and a mixing of the entries would not keep them sparse.
  bool can_be_whitened() const { return !plain.isometric && prior.sparsity == 0; }
  // Found on first use, by whichever thread asks.
  const Geometry& whitened(Monitor& monitor) const;

  // Onto the non-negative vectors if asked for; then, unless it is 0, onto `sparsity` entries.
  void project(Vector& x, Index sparsity) const;

  // Relative to |reference|, up to a unitary mixing of the vectors.
  double distance(const Vector& x, const Vector& reference) const;

 private:
  mutable std::once_flag once_;
  mutable std::optional<Geometry> whitened_;
};

struct Signal {
  // Reads signal `index` of the request. Throws on an infinity or a negative amplitude.
  Signal(const Model& model, Index index, Monitor& monitor, Random random);
  // A side problem with these amplitudes and weights, which may be empty.
  Signal(Signal& other, Buffer<double> amplitudes, Buffer<double> weights, Monitor& side);

  const double* raw = nullptr;  // the user's data; null in a side problem
  double unit = 1;              // the user's amplitude that is 1 here
  double background = 0;        // has been taken off the intensities
  Index rows;
  Buffer<double> amplitude;  // 0 where missing
  Buffer<double> observed;   // 1 or 0; empty if nothing is missing
  Index observed_count;

  Buffer<double> weight;  // of each row in the present fit; empty if all are 1
  double mass = 0;        // the sum of the weights
  double energy = 0;      // the sum of weight * amplitude^2

  double ceiling = INFINITY;  // the amplitude at which the detector saturates, once looked for

  Vector x;
  double residual = 1;
  bool settled = false;   // the last descent reached a minimum
  Buffer<double> fitted;  // |A x| when last measured

  const Geometry* geometry;
  Refinement refinement;
  Monitor& monitor;
  Random random;

  // Moves to the model's whitened geometry. Returns whether that is a change.
  bool whiten(const Model& model);
  bool is_whitened(const Model& model) const {
    return geometry != &model.plain || !model.can_be_whitened();
  }

  void set_weight(Buffer<double> weights);
  void set_background(const Model& model, double level);
  bool is_observed(Index i) const { return observed.empty() || observed[i] > 0; }
  double weight_of(Index i) const { return weight.empty() ? 1 : weight[i]; }
  double typical() const { return std::sqrt(energy / mass); }
  // A fit that sets every lit row aside explains nothing.
  double relative(double misfit) const { return energy > 0 ? std::sqrt(misfit / energy) : 1; }
  // Observed rows for each real unknown.
  double oversampling(const Model& model) const {
    return observed_count / std::max(1.0, model.moving * model.prior.rank);
  }
  // Below so many rows an unknown, descent alone often fails from any start.
  static constexpr double kScarce = 3;
  bool is_scarce(const Model& model) const { return oversampling(model) < kScarce; }

  // The user's datum as an intensity in this signal's units: signed, and with its background.
  double measured_intensity(const Model& model, Index i) const;
  // All of them without it, and 0 where missing. Made on first use.
  const double* intensity(const Model& model);

  // A loss of that kind on this signal's data and weights.
  Loss loss(LossKind kind) const {
    return {.kind = kind, .amplitude = amplitude.data(), .weight = weight.data(), .stride = rows};
  }

  Census census(const Model& model, const Vector& at) const;
  Census census(const Model& model) const { return census(model, x); }
  Goal goal(const Model& model) const;
  bool is_exact(const Model& model) const;
  // The present fit. Its loss is the squared misfit, whichever was descended on.
  Minimum minimum(const Model& model) const;
  // Returns to one, which leaves the signal unmeasured.
  void restore(const Minimum& minimum);

  Vector in_user_units(const Model& model, const Vector& estimate) const;
  // Records an iteration that ended at x.
  bool step(const Model& model);

 private:
  Buffer<double> intensity_;
};

using Signals = std::vector<Signal*>;

// The signals for which `keep` holds, among those still running.
template <class Predicate>
Signals select(const Signals& signals, const Predicate& keep) {
  Signals chosen;
  for (Signal* signal : signals) {
    if (!signal->monitor.halted() && keep(*signal)) chosen.push_back(signal);
  }
  return chosen;
}

inline bool are_equal(const Buffer<double>& a, const Buffer<double>& b) {
  return a.size() == b.size() && std::equal(a.data(), a.data() + a.size(), b.data());
}
inline Vector as_vector(const Buffer<double>& values) {
  return Vector::Map(values.data(), values.size());
}
Buffer<double> as_buffer(const Vector& values);

// Evenly spaced rows, enough for a quantile.
inline Index sampling_step(Index rows, Index samples) {
  return rows <= 2 * samples ? 1 : rows / samples | 1;
}

}  // namespace ff
