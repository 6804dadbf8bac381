#include "problems/phase/misreadings.hpp"

#include <cmath>

#include "problems/phase/outliers.hpp"
#include "problems/phase/spectral.hpp"
#include "problems/phase/starts.hpp"

namespace ff {
namespace {

// Whether `twin` comes to under a third of the signal's noise.
bool fits_far_better(const Model& other, const Geometry& geometry, Signal& twin, const Model& model,
                     Signal& signal, Index iterations) {
  const double enough =
      0.3 * signal.census(model).noise(signal.residual) / twin.census(other).noise(1);
  descend(other, geometry, {&twin},
          {.kind = LossKind::kSmoothAmplitude,
           .patience = 0.02,
           .enough = enough,
           .iterations = iterations});
  signal.monitor.count_passes(twin.monitor.passes());
  return twin.residual <= enough;
}

// Noise errs both ways, but a neglected imaginary part only adds light.
bool is_too_bright_where_dim(const Geometry& geometry, const Signal& signal) {
  const double dim = 0.3 * whitened_norm(geometry, signal);
  double count = 0, brighter = 0;
  for (Index i = 0, step = sampling_step(signal.rows, 2048); i < signal.rows; i += step) {
    if (!signal.is_observed(i) ||
        signal.fitted[i] * (geometry.uneven ? std::sqrt(geometry.balance[i]) : 1) > dim)
      continue;
    count += 1;
    brighter += signal.amplitude[i] > signal.fitted[i];
  }
  return brighter > 0.58 * count;
}

// What the real part leaves of the intensities is the square of the imaginary part's products.
bool is_complex(const Model& model, const Geometry& geometry, Signal& signal) {
  if (!model.request.may_be_complex || signal.observed_count < 2.5 * model.moving) return false;
  if (signal.residual < 0.15 && !is_too_bright_where_dim(geometry, signal)) return false;
  Signal twin(signal, signal.amplitude.copy(), signal.random.fork());
  twin.refinement = Refinement(model.op, geometry.stretch());
  const Model wider(model.op, model.request, 2);
  start_at_random(wider, geometry, twin);
  twin.x *= std::sqrt(signal.residual) / 2;
  twin.x.head(model.size()) = signal.x;
  if (geometry.is_identity()) {
    const Eigen::ArrayXd left = Vector::Map(signal.amplitude.data(), signal.rows).array().square() -
                                Vector::Map(signal.fitted.data(), signal.rows).array().square();
    const double size = left.abs().mean();
    const Vector weights = ((left - left.mean()) / (3 * size)).tanh();
    const Controls few{.max_iter = 8, .callback = {}};
    twin.monitor.count_passes(few.max_iter);
    Monitor quiet(few);
    twin.x.tail(model.size()) =
        std::sqrt(size) * leading_eigenspace(twin.refinement.current(), weights.data(), 1, {}, 0,
                                             quiet, twin.random.fork())
                              .vectors;
  }
  // On amplitudes, a dim row whose sign the real fit got wrong is a barrier. Intensities have none.
  if (signal.residual < 0.05)
    descend(wider, geometry, {&twin}, {.kind = LossKind::kIntensity, .iterations = 30});
  return fits_far_better(wider, geometry, twin, model, signal, 150);
}

bool is_swapped(const Model& model, const Geometry& geometry, Signal& signal) {
  if (signal.residual < 0.05) return false;
  const double excess = flatness(geometry, signal, signal.amplitude.data()) -
                        flatness(geometry, signal, signal.fitted.data());
  if (excess * (model.request.intensities ? 1 : -1) < 0.05) return false;
  Buffer<double> amplitude(signal.rows);
  for (Index i = 0; i < signal.rows; ++i)
    amplitude[i] =
        model.request.intensities ? square(signal.amplitude[i]) : std::sqrt(signal.amplitude[i]);
  Signal twin(signal, std::move(amplitude), signal.random.fork());
  twin.refinement = Refinement(model.op, geometry.stretch());
  twin.x = signal.x * (twin.typical() / signal.typical());
  return fits_far_better(model, geometry, twin, model, signal, 150);
}

}  // namespace

void check_for_misreadings(const Model& model, Signal& signal, Verdict& verdict) {
  if (signal.monitor.halted() || is_exact(model, signal) || signal.census(model).crowding() > 0.45)
    return;
  const Geometry& geometry = model.awkward ? model.careful(signal.monitor) : model.plain;
  if (signal.fitted.empty()) measure(model, {&signal});
  const char* given = model.request.intensities ? "intensity" : "amplitude";
  const char* other = model.request.intensities ? "amplitude" : "intensity";
  if (is_swapped(model, geometry, signal)) {
    verdict = {Status::kAmbiguous,
               format("as %s= the data leave a misfit of %.3g, and as %s= under a third of that: "
                      "pass them as %s=",
                      given, signal.residual, other, other),
               1};
  } else if (is_complex(model, geometry, signal)) {
    verdict = {Status::kAmbiguous,
               format("A is real, so the signal was taken as real, which leaves a misfit of %.3g; "
                      "a complex signal leaves under a third of that: pass signal=\"complex\"",
                      signal.residual),
               1};
  }
}

}  // namespace ff
