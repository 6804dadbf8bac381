#include "problems/completion/varpro.hpp"

#include "problems/completion/reduced_system.hpp"

namespace ff {
namespace {

// Marquardt's rule: the damping falls by this factor after a success, and rises after a failure.
constexpr double kDampingFactor = 10;
// The reduced matrix is singular along changes of basis, so the damping must exceed its rounding.
constexpr double kLeastDamping = 1e-12;
// With more, a step is a small part of a sweep's, and only rounding can make it fail.
constexpr double kMostDamping = 100;
// Less holds back only modes that sweeps would need a million rounds for.
constexpr double kSlightDamping = 1e-6;

// Just so that lines with too few entries have an answer.
constexpr double kNoNoise = 1e-20;

}  // namespace

bool VariableProjection::step(Variational& model, Spread spread, Monitor& monitor) {
  const auto objective = [&](const Variational& at) {
    return spread == Spread::kNone ? at.squared_error : at.free_energy;
  };
  Side& moved = model.short_side();
  Side& eliminated = model.long_side();
  model.update(eliminated, spread);
  const double first_change = eliminated.scores.row(kChange).dot(eliminated.weights);
  Matrix gradient;
  model.update(moved, spread, 0, &gradient);
  monitor.count_passes(2 + model.measure(moved));

  const Vector roots = moved.weights.cwiseSqrt();
  const Matrix descent = -gradient * roots.asDiagonal();
  const double sweep_gain = moved.scores.row(kChange).dot(moved.weights);
  ReducedSystem system(model, prefers_dense_);
  unhindered_ = damping_ <= kSlightDamping;
  for (; damping_ <= kMostDamping; damping_ *= kDampingFactor) {
    Matrix move = Matrix::Zero(descent.rows(), descent.cols());
    system.solve(descent, damping_, tolerance_, move);
    Variational trial = model;
    trial.short_side().means += move * roots.cwiseInverse().asDiagonal();
    trial.short_side().take_moments(model.lines_of(moved));
    trial.update(trial.long_side(), spread);
    monitor.count_passes(system.take_passes() + 1 + trial.measure(trial.long_side()));
    const bool is_lower = objective(trial) < objective(model) ||
                          (trial.is_near_rounding() && trial.squared_error < model.squared_error);
    if (is_lower) {
      model = std::move(trial);
      model.change = first_change + move.cwiseProduct(descent).sum();
      damping_ = std::max(damping_ / kDampingFactor, kLeastDamping);
      return true;
    }
    unhindered_ = true;
  }
  damping_ = 1;
  model.change = first_change + sweep_gain;
  return false;
}

void minimize_squared_error(Variational& model, double goal, double least_gain, Monitor& monitor,
                            const std::function<bool()>& report) {
  VariableProjection projection(VariableProjection::kClose);
  model.noise = kNoNoise;
  model.squared_error = INFINITY;
  while (model.squared_error > goal && model.layout.rank > 0 && monitor.may_continue()) {
    const double before = model.squared_error;
    const bool has_moved = projection.step(model, Spread::kNone, monitor);
    model.prune(kVanished);
    if (!report() || !has_moved) return;
    if (projection.was_unhindered() && model.squared_error > (1 - least_gain) * before) return;
  }
}

}  // namespace ff
