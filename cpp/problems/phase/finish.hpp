// From a start to an answer: descent, setting outliers aside, and the user's model of the noise.
#pragma once

#include "problems/phase/descent.hpp"

namespace ff {

// Enough for L-BFGS to settle from near the answer, under well-spread measurements.
constexpr Index kShortDescent = 60;

// Descends on a smoothed loss, which has fewer local minima, and none of the shallow ones next to
// the answer.
void smooth(const Model& model, const Signals& signals, bool unconstrained = false);

// From anywhere. Leaves the signals measured.
void descend_and_finish(const Model& model, const Signals& signals);

// From a measured minimum of the amplitude loss, with descents of at most that many iterations.
void finish(const Model& model, const Signals& signals, Index iterations);

// The last step of that, on noisy data: to the minimum of the loss that the request names.
// Returns the signals that it moved, which are left unmeasured.
Signals apply_noise_model(const Model& model, const Signals& signals, const Effort& effort);

}  // namespace ff
