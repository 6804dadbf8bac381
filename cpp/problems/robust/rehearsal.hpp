// Rehearsal, a bootstrap of the residuals: make data from a fit, split them afresh, and see how far
// away that lands. It shows what the first-order error misses, such as outliers that pass for noise
// or a search that succeeds only by luck.
#pragma once

#include <functional>

#include "problems/robust/uncertainty.hpp"

namespace ff {

// Whether the first-order error rests on assumptions that this fit does not clearly meet.
bool needs_rehearsal(const Separation& job, const Uncertainty& uncertainty);

// Takes a job at rank 0 whose entries are counted, and returns it finished.
using Splitter = std::function<Separation(Separation)>;

// The mean squared distance at which rehearsals land, in the job's units.
double rehearse(const Separation& job, const Splitter& split);

}  // namespace ff
