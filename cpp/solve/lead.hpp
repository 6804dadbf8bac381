// A paired comparison of two fits on the same held-out data.
#pragma once

#include <cmath>

#include "linalg/vectors.hpp"

namespace ff {

// By how much the first scores exceed the second, on average.
struct Lead {
  double mean = 0;
  double standard_error = 0;

  Lead(const Vector& first, const Vector& second) {
    if (first.size() == 0) return;
    const Eigen::ArrayXd leads = first - second;
    mean = leads.mean();
    standard_error = std::sqrt((leads - mean).square().sum()) / leads.size();
  }
};

}  // namespace ff
