// What the optimisers see of a problem, and when they stop.
#pragma once

#include <functional>
#include <limits>

#include "linalg/vectors.hpp"

namespace ff {

struct Value {
  double loss;      // non-negative, and zero for a perfect fit
  double residual;  // the relative misfit, as reported to the user
};

using Objective = std::function<Value(const Vector& x, Vector& gradient)>;

// Told of each new iterate; returns whether to go on.
using Observer = std::function<bool(const Vector& x, double residual)>;

struct Goal {
  double residual = 0;  // stop at this misfit: the data are exact
  // Otherwise stop when what is left to gain is `patience` of the statistical error, which is about
  // the misfit times the root of `crowding`: the unknowns over the measurements.
  double crowding = 0;
  double patience = 0.01;
  Index iterations = std::numeric_limits<Index>::max();
  // Past steps that L-BFGS keeps. Each takes two vectors, and four passes over them an iteration.
  Index memory = 6;
};

enum class Ending { kRunning, kExact, kSettled, kOutOfSteps };

}  // namespace ff
