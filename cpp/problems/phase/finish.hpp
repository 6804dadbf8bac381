// From an amplitude fit that has been measured to the estimator that the user asked for: outliers
// set aside, or another likelihood.
#pragma once

#include "problems/phase/stages.hpp"

namespace ff {

// `iterations` bounds each descent after a change of the rows that are kept.
void finish(const Model& model, const Geometry& geometry, const Signals& signals, Index iterations);

}  // namespace ff
