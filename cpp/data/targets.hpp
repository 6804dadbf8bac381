// Data for a linear measurement, with its gaps, brought to a root mean square of 1.
#pragma once

#include <cmath>

#include "operators/operator.hpp"

namespace ff {

struct Targets {
  // `data` is interleaved, with NaN where missing.
  Targets(Vector data, Index rows, bool complex)
      : values(to_planar(std::move(data), rows, complex)) {
    auto parts = as_matrix<double>(values.data(), rows, complex ? 2 : 1);
    if (values.hasNaN()) {
      weights = 1 - parts.array().isNaN().rowwise().any().cast<double>();
      for (auto part : parts.colwise()) part = (weights.array() > 0).select(part, 0);
    }
    count = weights.size() ? weights.sum() : rows;
    if (const double size = values.stableNorm(); size > 0) values /= unit = size / std::sqrt(count);
    informative = (values.array().abs() > 1e-13).count();
  }

  bool is_zero() const { return informative == 0; }
  double relative(double misfit) const { return std::sqrt(misfit / count); }

  Vector values;   // planar; 0 where missing
  Vector weights;  // 1 or 0; empty if nothing is missing
  double unit = 1, count;
  double informative;  // real numbers that are not zero, as those are that the model cannot reach
};

}  // namespace ff
