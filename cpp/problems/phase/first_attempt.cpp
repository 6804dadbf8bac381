#include "problems/phase/first_attempt.hpp"

#include "problems/phase/finish.hpp"
#include "problems/phase/kaczmarz.hpp"
#include "problems/phase/outliers.hpp"
#include "problems/phase/speckle.hpp"
#include "problems/phase/starts.hpp"

namespace ff {
namespace {

bool has_start(const Signal& signal) { return signal.x.size() > 0 && norm(signal.x) > 0; }

void by_kaczmarz(const Model& model, const Signals& signals) {
  constexpr double kLost = 2;  // a misfit worse than that of any random start
  for (Signal* signal : signals) {
    set_aside_bright(model, *signal);
    if (!has_start(*signal)) start_at_random(model, *signal);
  }
  if (model.request.start == Start::kSpectral) start_spectrally(model, signals);
  relax(model, signals);
  const auto is_settled = [](Signal& signal) { return signal.settled; };
  measure(model, select(signals, is_settled));
  const Signals inexact =
      select(signals, [&](Signal& signal) { return !signal.settled || !signal.is_exact(model); });
  for (Signal* signal : inexact) {
    if (!(signal->residual < kLost)) start_at_random(model, *signal);
  }
  // A tenth of the statistical error adds half a percent to it. A named likelihood gets its
  // minimum.
  constexpr double kAutomaticPatience = 0.1;
  const double patience =
      model.request.noise == Noise::kAuto ? kAutomaticPatience : Effort().patience;
  descend(model, inexact, {.effort = {patience, kShortDescent}});
  measure(model, inexact);
  finish(model, select(signals, is_settled), kShortDescent);
}

// Whitening takes dozens of products, which are dear where A is a function or lies on a cluster.
void by_plain_descent(const Model& model, const Signals& signals) {
  constexpr double kInBasin = 0.1;  // a misfit
  Signals fresh;
  for (Signal* signal : signals) {
    set_aside_bright(model, *signal);
    if (has_start(*signal)) continue;
    start_at_random(model, *signal);
    fresh.push_back(signal);
  }
  // Under an operator that is known to be white, this is quicker than the plateau of a random
  // start.
  const bool is_white = model.request.start == Start::kAuto && model.plain.isometric;
  if (is_white || model.request.start == Start::kSpectral) start_spectrally(model, fresh);
  const Effort effort{.iterations = kShortDescent};
  descend(model, fresh, {.kind = LossKind::kSmoothAmplitude, .enough = kInBasin, .effort = effort});
  descend(model, signals, {.effort = effort});
  measure(model, signals);
  finish(model, select(signals, [](Signal& signal) { return signal.settled; }), kShortDescent);
}

void by_whitened_descent(const Model& model, const Signals& signals) {
  constexpr double kLeastForSparseSpectral = 2;  // rows for each unknown
  Signals spectral;
  Signals fresh;
  for (Signal* signal : signals) {
    signal->whiten(model);
    if (has_start(*signal)) continue;
    set_aside_bright(model, *signal);
    if (model.prior.sparsity > 0 && signal->oversampling(model) < kLeastForSparseSpectral) {
      start_sparse(model, *signal, 0);
    } else if (model.prior.nonnegative) {
      start_flat(model, *signal);
    } else if (model.constrained() || model.request.start == Start::kRandom) {
      start_at_random(model, *signal);
      if (model.constrained()) smooth(model, {signal}, true);
    } else if (model.request.start == Start::kAuto && is_near_plane_wave(model, *signal)) {
      start_at_plane_wave(model, *signal);
    } else {
      spectral.push_back(signal);
    }
    if (model.prior.sparsity == 0) fresh.push_back(signal);
  }
  start_spectrally(model, spectral);
  smooth(model, fresh);
  descend_and_finish(model, signals);
}

}  // namespace

void make_first_attempt(const Model& model, const Signals& signals) {
  Signals quick;
  Signals plain;
  Signals others;
  for (Signal* signal : signals) {
    if (model.needs_whitening || !is_ample(model, *signal) || is_near_plane_wave(model, *signal)) {
      others.push_back(signal);
    } else {
      (kaczmarz_suits(model, *signal) ? quick : plain).push_back(signal);
    }
  }
  by_kaczmarz(model, quick);
  by_plain_descent(model, plain);
  by_whitened_descent(model, others);
}

}  // namespace ff
