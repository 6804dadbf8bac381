// The loop and stop rule of every method that is a fixed rule x -> next(x).
#pragma once

#include "optimize/monitor.hpp"
#include "optimize/objective.hpp"

namespace ff {

struct Misfit {
  double residual;          // at x, as reported
  double level = residual;  // the same without outliers, for the stop rule
  bool may_settle = true;   // false while the rule is still probing for a way down
};

using StepRule = std::function<Misfit(const Vector& x, Vector& next)>;

// Leaves in x the last iterate whose misfit is known, and returns that misfit.
Misfit iterate(const StepRule& rule, Vector& x, const Goal& goal, Monitor& monitor,
               const Observer& observer);

StepRule gradient_descent(Objective objective, double step);

}  // namespace ff
