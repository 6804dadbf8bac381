// A constant offset of the intensities, such as a camera's dark level. It is taken off the data.
#pragma once

#include "problems/phase/signal.hpp"

namespace ff {

// For a measured fit. Looks for a sign of an offset, and keeps one if the fit is then decisively
// better. In data of low contrast an offset can pass for signal, so until the fit `is_searched`
// only one that leaves speckle is kept. Returns whether it did; the signal is measured either way.
bool fit_background(const Model& model, Signal& signal, bool is_searched);

// Drops a fitted offset again if the fit has since become a spike, against whose height it trades.
// Returns whether it did; the signal is then fitted and measured without it.
bool withdraw_background(const Model& model, Signal& signal);

}  // namespace ff
