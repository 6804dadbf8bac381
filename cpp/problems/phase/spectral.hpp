// The spectral estimate as an answer in its own right.
#pragma once

#include "problems/phase/request.hpp"

namespace ff {

// The spectral estimate of `request.data`, from `request.spectral_weights`.
SignalResult estimate_spectrally(const Operator& op, const PhaseRequest& request, bool by_power);

}  // namespace ff
