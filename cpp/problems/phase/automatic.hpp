// method="auto": the cheapest route first, and slower ones only for the signals that it fails on.
#pragma once

#include "problems/phase/stages.hpp"
#include "problems/phase/verdict.hpp"

namespace ff {

// Signals come with x set if the user gave a start. Returns a verdict for each.
std::vector<Verdict> solve_automatically(Model& model, const Signals& signals, bool first_of_batch);

}  // namespace ff
