// A constant offset of the intensities, such as a camera's dark level. It is taken off the data.
#pragma once

#include "problems/phase/signal.hpp"

namespace ff {

// For a measured fit. Looks for a sign of an offset, and keeps one if the fit is then decisively
// better. Returns whether it did; the signal is measured either way.
bool fit_background(const Model& model, Signal& signal);

}  // namespace ff
