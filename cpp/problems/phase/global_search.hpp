// Searches that find the basin with fewer measurements than descent can. Each sets a signal's x.
#pragma once

#include "problems/phase/signal.hpp"

namespace ff {

// Relaxed averaged alternating reflections (Luke 2005) where the whitening is exact, and otherwise
// generalised approximate message passing with a Gaussian prior (Schniter and Rangan 2015). Both
// start at random, and run for longer each `time`.
void search_globally(const Model& model, Signal& signal, int time);

}  // namespace ff
