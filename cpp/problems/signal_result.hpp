// What the solvers of a signal give back.
#pragma once

#include "solve/verdict.hpp"

namespace ff {

struct SignalResult {
  Report report;
  Vector x;
  double error_estimate = 0;
  Vector h = {};                     // the second signal of a deconvolution
  std::vector<Index> rejected = {};  // rows set aside as outliers
  double background = 0;             // in the user's intensities
};

}  // namespace ff
