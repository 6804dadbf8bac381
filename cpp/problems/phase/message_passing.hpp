// Searches that find the basin with fewer measurements than descent can. Each sets a signal's x.
#pragma once

#include "problems/phase/signal.hpp"

namespace ff {

// Relaxed averaged alternating reflections where the whitening is exact, and otherwise generalised
// approximate message passing with a Gaussian prior. Both start at random.
void search_globally(const Model& model, const Geometry& geometry, Signal& signal,
                     Index iterations);

}  // namespace ff
