// The one local descent, in whitened variables: L-BFGS, or projected gradients under a constraint.
#pragma once

#include "solve/problem.hpp"

namespace ff {

// Told of each new iterate; returns whether that is far enough.
using Finished = std::function<bool(const Vector& x, const Value& value)>;

struct Descent {
  Goal goal;
  double inverse_curvature = 1;  // a guess, in whitened variables; it sets the first step
  Finished finished = {};
};

struct Outcome {
  Value value = {};
  // It reached a minimum or its goal: no limit, halt or `finished` cut it short.
  bool settled = false;
};

// Moves x downhill.
Outcome descend(Problem& problem, Vector& x, const Descent& descent);

// The same for several problems of one class, in lockstep.
struct Course {
  Problem* problem;
  Vector* x;
  Descent descent;
  Outcome outcome = {};
};
void descend_together(std::span<Course> courses);

}  // namespace ff
