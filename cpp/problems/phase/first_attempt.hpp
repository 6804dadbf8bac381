// The cheapest start that is likely to settle a signal. A batch takes it in lockstep.
#pragma once

#include "problems/phase/signal.hpp"

namespace ff {

// From x, where that is set. Leaves the signals measured.
void make_first_attempt(const Model& model, const Signals& signals);

}  // namespace ff
