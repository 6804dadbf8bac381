// From a model to its answer and the evidence about it.
//
// A routine problem has ample data, a misfit too small for a wrong local minimum, and a fit that
// comes back quickly when perturbed. One start settles it. Any other is preconditioned, searched
// until its best minimum recurs, and rehearsed.
#pragma once

#include "solve/estimator.hpp"
#include "solve/verdict.hpp"

namespace ff {

struct Solution {
  Minimum minimum;
  Evidence evidence;
};

// A first attempt that takes longer than this is better served by a preconditioner.
constexpr Index kFirstAttemptIterations = 150;

// `first` is the model's cheapest attempt, which may have been cut short, or the user's start.
Solution solve(Estimator& model, Minimum first);

// The evidence about the result of a named method, which gets no other start.
Solution assess(Estimator& model, Minimum minimum);

// The conditions of a routine problem that cost no pass.
bool looks_routine(Estimator& model, const Minimum& minimum);

// A fit of the same data under other assumptions, such as a complex signal or a higher rank.
struct RivalFit {
  Reason reason;
  Census census;
  double misfit;
  double distance;  // from the answer, relative; 0 if the two cannot be compared
};

// If the rival fits significantly better, notes by how much, and widens the error to reach it.
void weigh_rival_model(const Minimum& fit, const RivalFit& rival, Evidence& evidence);

// "converged to ...", for `conclude`.
std::string summary(const Evidence& evidence);

// What a fit reports: 1 if nothing is known.
double reported_error(const Report& report, const Evidence& evidence);

}  // namespace ff
