// The scale on which a tensor's values are modelled: a power transform (Box and Cox, 1964).
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "linalg/vectors.hpp"

namespace ff {

// modelled = (value / unit)^power, or log(value / unit + shift) for a power of 0.
struct PowerTransform {
  double power = 1;  // 1, 0.5 or 0
  double unit = 1;
  double shift = 0;
  bool nonnegative = false;  // whether estimates are kept from falling below 0

  // Of values that are not negative, unless the power is 1. They come out at about unit size.
  static PowerTransform of(const Vector& values, double power) {
    PowerTransform transform{power};
    const double largest = values.cwiseAbs().maxCoeff();
    if (largest == 0) return transform;
    transform.unit = largest * std::sqrt((values / largest).squaredNorm() / values.size());
    if (power == 0 && values.minCoeff() == 0) {
      // Zeros are taken as half the smallest step above them, as is usual for counts.
      transform.shift =
          (values.array() > 0).select(values, largest).minCoeff() / transform.unit / 2;
    }
    return transform;
  }

  double forward(double value) const {
    const double scaled = value / unit;
    if (power == 0) return std::log(std::max(scaled + shift, kLeast));
    return power == 1 ? scaled : std::sqrt(scaled);
  }

  double inverse(double modelled) const {
    double scaled = modelled;
    if (power == 0) scaled = std::exp(modelled) - shift;
    if (power == 0.5) scaled = modelled * std::abs(modelled);
    return std::clamp(scaled * unit, nonnegative ? 0 : -kMost, kMost);
  }

  Vector forward(const Eigen::Ref<const Vector>& values) const {
    return values.unaryExpr([this](double value) { return forward(value); });
  }
  Vector inverse(const Eigen::Ref<const Vector>& modelled) const {
    return modelled.unaryExpr([this](double value) { return inverse(value); });
  }

 private:
  static constexpr double kLeast = std::numeric_limits<double>::min();
  static constexpr double kMost = std::numeric_limits<double>::max();
};

}  // namespace ff
