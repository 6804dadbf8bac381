#include "problems/phase/finish.hpp"

#include <cmath>
#include <map>

#include "problems/phase/outliers.hpp"

namespace ff {
namespace {

// A stage that only leads up to another needs little accuracy.
constexpr double kRoughPatience = 0.1;

// Iteratively reweighted fits, for as long as the usual misfit keeps falling.
void reweight(const Model& model, const Signals& signals) {
  constexpr int kMostRounds = 60;
  constexpr double kProgress = 0.95;
  constexpr double kClean = 1e-6;                    // a level at which any outlier stands out
  const Index steps = model.constrained() ? 12 : 6;  // projected gradients are half as quick
  std::map<Signal*, double> levels;
  Signals active = select(signals, [&](Signal& signal) {
    if (signal.is_exact(model)) return false;
    find_ceiling(signal);
    return MisfitScale(model, signal).suspicious();
  });
  for (int round = 0; round < kMostRounds && !active.empty(); ++round) {
    active = select(active, [&](Signal& signal) {
      const MisfitScale scale(model, signal);
      const double level = scale.level();
      if (round > 0 && (level > kProgress * levels[&signal] || level < kClean)) return false;
      levels[&signal] = level;
      signal.set_weight(scale.soft_weights());
      return true;
    });
    descend(model, active, {.effort = {.iterations = steps}});
    measure(model, active);
  }
}

// Decides on each row, and refits until the decisions stand.
void reject_outliers(const Model& model, const Signals& signals, Index iterations) {
  constexpr int kMostRounds = 6;
  // Rows that were set aside are predicted less well than the others. So in the first rounds, a
  // nearly exact fit takes back all that it predicts to this relative accuracy.
  constexpr double kLeniency = 1e-4;
  Signals changed = signals;
  for (int round = 0; round < kMostRounds && !changed.empty(); ++round) {
    changed = select(changed, [&](Signal& signal) {
      if (signal.mass == signal.observed_count && signal.is_exact(model)) return false;
      const bool lenient = 10 * signal.residual < kLeniency && 2 * round < kMostRounds;
      Buffer<double> weights = model.request.noise == Noise::kAuto
                                   ? MisfitScale(model, signal).hard_weights(lenient * kLeniency)
                                   : signal.observed.copy();
      if (are_equal(weights, signal.weight)) return false;
      signal.set_weight(std::move(weights));
      return true;
    });
    descend(model, changed, {.effort = {.iterations = iterations}});
    measure(model, changed);
  }
}

// A real fit can be held near the answer by the wrong sign on a few dim rows. Fitting without the
// dimmest rows frees them.
void repair_signs(const Model& model, Signal& signal) {
  constexpr double kShareOfSpare = 0.3;  // of the rows that can be spared, to drop
  // With fewer unknowns for each row than this, a few signs cannot hold many unknowns.
  constexpr double kHarmlessCrowding = 0.18;
  constexpr double kManyUnknowns = 16;
  const Census census = signal.census(model);
  if (kShareOfSpare * census.spare() < 1) return;
  if (census.crowding() < kHarmlessCrowding && census.unknowns > kManyUnknowns) return;
  const auto level = [&](Index i) {
    return signal.weight_of(i) > 0 ? signal.amplitude[i] * signal.geometry->row_gain(i) : INFINITY;
  };
  std::vector<double> levels(signal.rows);
  for (Index i = 0; i < signal.rows; ++i) levels[i] = level(i);
  const double cut = quantile(levels, kShareOfSpare * census.spare() / signal.rows);
  Buffer<double> bright(signal.rows);
  for (Index i = 0; i < signal.rows; ++i) bright[i] = level(i) >= cut ? signal.weight_of(i) : 0;
  Buffer<double> weights = signal.weight.copy();
  const Vector before = signal.x;
  const double misfit = signal.residual;
  signal.set_weight(std::move(bright));
  descend(model, {&signal}, {.effort = {kRoughPatience}});
  signal.set_weight(std::move(weights));
  descend(model, {&signal}, {});
  if (signal.residual > misfit && !signal.monitor.halted()) signal.x = before;
  measure(model, {&signal});
}

// A weak vector is seen mostly where the strong ones are dim, and on amplitudes each such row is a
// barrier. Intensities have none.
void free_weak_vectors(const Model& model, Signal& signal, Index iterations) {
  const Minimum before = signal.minimum(model);
  descend(model, {&signal}, {.kind = LossKind::kIntensity});
  descend(model, {&signal}, {.effort = {.iterations = iterations}});
  if (signal.residual > before.misfit() && !signal.monitor.halted()) signal.restore(before);
  measure(model, {&signal});
}

}  // namespace

void smooth(const Model& model, const Signals& signals, bool unconstrained) {
  // Scarce data have wrong minima closer to the answer, so the smoothing stays on for longer.
  constexpr double kEnough = 1e-3;
  constexpr double kEnoughIfScarce = 1e-6;
  constexpr double kPatience = 0.03;
  constexpr Index kIterations = 600;
  if (signals.empty()) return;
  descend(model, signals,
          {.kind = LossKind::kSmoothAmplitude,
           .unconstrained = unconstrained,
           .enough = signals[0]->is_scarce(model) ? kEnoughIfScarce : kEnough,
           .effort = {kPatience, kIterations}});
}

void descend_and_finish(const Model& model, const Signals& signals) {
  // Without its brightest rows a pattern may say little; `finish` takes back those that fit.
  const auto is_whole = [](Signal& signal) { return signal.mass == signal.observed_count; };
  descend(model, select(signals, is_whole), {});
  descend(model, select(signals, std::not_fn(is_whole)), {.effort = {.iterations = kShortDescent}});
  measure(model, signals);
  finish(model, signals, Effort().iterations);
}

void finish(const Model& model, const Signals& signals, Index iterations) {
  const auto may_be_held = [&](Signal& signal) {
    return !signal.is_exact(model) && has_weak_vector(model, signal);
  };
  for (Signal* signal : select(signals, may_be_held)) free_weak_vectors(model, *signal, iterations);
  if (model.request.noise == Noise::kAuto) reweight(model, signals);
  reject_outliers(model, signals, iterations);
  const auto may_hold_wrong_signs = [&](Signal& signal) {
    return model.width() == 1 && signal.settled && !signal.is_exact(model);
  };
  for (Signal* signal : select(signals, may_hold_wrong_signs)) repair_signs(model, *signal);
  measure(model, apply_noise_model(model, signals, {}));
}

Signals apply_noise_model(const Model& model, const Signals& signals, const Effort& effort) {
  // A count where the fit is dark is an infinite wall, which a background lets the fit cross.
  constexpr double kSoftWall = 1e-2;
  constexpr double kHardWall = 1e-6;
  const Noise noise = model.request.noise;
  const bool on_amplitudes = noise == Noise::kAuto || noise == Noise::kAmplitude;
  // Every loss has the same minimum on exact data.
  const Signals noisy = select(signals, [&](Signal& signal) {
    return (signal.geometry->uneven || !on_amplitudes) && signal.settled && !signal.is_exact(model);
  });
  Stage last{.balanced = false, .effort = effort};
  if (noise == Noise::kGaussian) last.kind = LossKind::kIntensity;
  if (noise == Noise::kPoisson) {
    last.kind = LossKind::kPoisson;
    last.softening = kHardWall;
    descend(
        model, noisy,
        {.kind = last.kind, .softening = kSoftWall, .balanced = false, .effort = {kRoughPatience}});
  }
  descend(model, noisy, last);
  return noisy;
}

}  // namespace ff
