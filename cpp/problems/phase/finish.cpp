#include "problems/phase/finish.hpp"

#include <cmath>
#include <map>

#include "problems/phase/outliers.hpp"
#include "problems/phase/verdict.hpp"

namespace ff {
namespace {

bool same(const Buffer<double>& a, const Buffer<double>& b) {
  return a.size() == b.size() && std::equal(a.data(), a.data() + a.size(), b.data());
}

// Iteratively reweighted fits, for as long as the usual misfit keeps falling.
void reweight(const Model& model, const Geometry& geometry, const Signals& signals) {
  std::map<Signal*, double> levels;
  Signals active = select(signals, [&](Signal& signal) {
    if (is_exact(model, signal)) return false;
    find_ceiling(signal);
    return MisfitScale(model, geometry, signal).suspicious();
  });
  for (int round = 0; round < 60 && !active.empty(); ++round) {
    active = select(active, [&](Signal& signal) {
      const MisfitScale scale(model, geometry, signal);
      if (round > 0 && (scale.level() > 0.95 * levels[&signal] || scale.level() < 1e-6))
        return false;
      levels[&signal] = scale.level();
      signal.set_weight(scale.soft_weights());
      return true;
    });
    descend(model, geometry, active, {.iterations = model.constrained() ? 12 : 6});
    measure(model, active);
  }
}

// A real fit can be held near the answer by the wrong sign on a few dim rows. Fitting without the
// dimmest rows frees them.
void repair_signs(const Model& model, const Geometry& geometry, const Signals& signals) {
  for (Signal* signal : select(signals, [&](Signal& s) {
         return model.width() == 1 && s.settled && !is_exact(model, s);
       })) {
    const Census census = signal->census(model);
    if (census.spare() < 4 || (census.crowding() < 0.18 && census.unknowns > 16)) continue;
    std::vector<double> levels(signal->rows);
    const auto level = [&](Index i) {
      return signal->weight_of(i) > 0
                 ? signal->amplitude[i] * (geometry.uneven ? std::sqrt(geometry.balance[i]) : 1)
                 : INFINITY;
    };
    for (Index i = 0; i < signal->rows; ++i) levels[i] = level(i);
    const double cut = quantile(levels, 0.3 * census.spare() / signal->rows);
    Buffer<double> bright(signal->rows), weights = signal->weight.copy();
    for (Index i = 0; i < signal->rows; ++i) bright[i] = level(i) >= cut ? signal->weight_of(i) : 0;
    const Vector before = signal->x;
    const double misfit = signal->residual;
    signal->set_weight(std::move(bright));
    descend(model, geometry, {signal}, {.patience = 0.1});
    signal->set_weight(std::move(weights));
    descend(model, geometry, {signal}, {});
    if (signal->residual > misfit && !signal->monitor.halted()) signal->x = before;
    measure(model, {signal});
  }
}

}  // namespace

void finish(const Model& model, const Geometry& geometry, const Signals& signals,
            Index iterations) {
  const Noise noise = model.request.noise;
  if (noise == Noise::kAuto) reweight(model, geometry, signals);
  // Rows that were set aside are predicted less well than the others, so at first come back easily.
  Signals changed = signals;
  for (int round = 0; round < 6 && !changed.empty(); ++round) {
    changed = select(changed, [&](Signal& signal) {
      if (signal.mass == signal.observed_count && is_exact(model, signal)) return false;
      const double leniency = signal.residual < 1e-5 && round < 3 ? 1e-4 : 0;
      Buffer<double> weights = noise == Noise::kAuto
                                   ? MisfitScale(model, geometry, signal).hard_weights(leniency)
                                   : signal.observed.copy();
      if (same(weights, signal.weight)) return false;
      signal.set_weight(std::move(weights));
      return true;
    });
    descend(model, geometry, changed, {.iterations = iterations});
    measure(model, changed);
  }

  repair_signs(model, geometry, signals);

  // Every loss has the same minimum on exact data.
  if (!geometry.uneven && (noise == Noise::kAuto || noise == Noise::kAmplitude)) return;
  const Signals noisy =
      select(signals, [&](Signal& signal) { return !is_exact(model, signal) && signal.settled; });
  Descent last{.balanced = false};
  if (noise == Noise::kGaussian) last.kind = LossKind::kIntensity;
  if (noise == Noise::kPoisson) {
    // A count where the fit is dark is an infinite wall, which a background lets the fit cross.
    descend(model, geometry, noisy, {LossKind::kPoisson, 1e-2, false, 0.1});
    last = {LossKind::kPoisson, 1e-6, false};
  }
  descend(model, geometry, noisy, last);
  measure(model, noisy);
}

}  // namespace ff
