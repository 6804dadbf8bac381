#include "problems/phase/spectral.hpp"

#include "linalg/canonical.hpp"
#include "problems/phase/descent.hpp"
#include "solve/eigenspace.hpp"

namespace ff {

SignalResult estimate_spectrally(const Operator& op, const PhaseRequest& request, bool by_power) {
  const Model model(op, request, {});
  Monitor monitor(request.controls);
  Signal signal(model, 0, monitor, Random(request.controls.seed));
  SignalResult result{.report = {}, .x = Vector::Zero(op.length()), .rejected = {}};
  if (signal.energy == 0) {
    result.report =
        conclude(monitor, {}, {}, "no measurement is above zero, so the estimate is zero");
    return result;
  }
  const double scale = signal.typical() * signal.unit * op.gain, tol = request.controls.tol;
  Eigenspace top;
  if (by_power) {
    // No eigenvalue is below minus the largest of the negative weights' own matrix.
    const Vector negative = (-Vector::Map(request.spectral_weights, op.rows)).cwiseMax(0);
    constexpr Index kShiftSteps = 10;
    Monitor probe = monitor.aside(negative.any() ? kShiftSteps : 0);
    const double shift =
        power_iteration(op, negative.data(), random_vector(op.length(), signal.random), 0, 0, probe)
            .values[0];
    top = power_iteration(op, request.spectral_weights, random_vector(op.length(), signal.random),
                          shift, tol, signal.monitor, scale);
  } else {
    top = leading_eigenspace(op, request.spectral_weights, 1, {}, tol, signal.monitor,
                             signal.random, scale);
  }
  signal.x = signal.typical() * top.vectors;
  measure(model, {&signal});
  result.x = scale * top.vectors;
  canonicalize(result.x, op.complex, 1);
  // Amplitudes see one of a row's real components, and lose some more of a large error.
  result.error_estimate = signal.residual * std::sqrt(op.parts() * (1 + signal.residual));
  result.report =
      conclude(monitor, {.misfit = top.residual}, {},
               format("found the leading eigenvector; it leaves an amplitude misfit of %.3g",
                      signal.residual));
  return result;
}

}  // namespace ff
