// What a misfit says about an answer, for any model with `unknowns` real degrees of freedom.
#pragma once

#include <algorithm>
#include <cmath>

#include "optimize/objective.hpp"

namespace ff {

struct Census {
  double measurements, unknowns;

  // The residual degrees of freedom.
  double spare() const { return measurements - unknowns; }
  // Unknowns for each measurement, at most 1.
  double crowding() const { return std::min(1.0, unknowns / std::max(1.0, measurements)); }

  // The relative noise that would leave this misfit.
  double noise(double misfit) const {
    return misfit * std::sqrt(measurements / std::max(1.0, spare()));
  }

  // The relative error that this much noise causes, if the measurements are well spread.
  double error(double misfit) const {
    return noise(misfit) * std::sqrt(unknowns / std::max(1.0, spare()));
  }

  // Under Gaussian measurements, wrong local minima leave more noise than this.
  double spurious_noise() const {
    // An envelope under the wrong minima of phase retrieval, from 1.2 to 8 measurements an unknown.
    constexpr double kWithAmpleData = 0.25;
    constexpr double kSlope = 0.4;
    // One of many minima can fit to a noise of s by luck, with a chance of about (2 s)^spare.
    constexpr double kLuck = 1e-9;
    if (spare() <= 0) return 0;
    return std::min(
        {kWithAmpleData, kSlope * square(1 - crowding()), std::pow(kLuck, 1 / spare()) / 2});
  }

  // The misfit that leaves a relative error of about `tol`, if rounding allows. The least singular
  // value of a Gaussian matrix is 1 - sqrt(crowding) of its typical one.
  Goal goal(double tol, double precision) const {
    constexpr double kLeastSlack = 0.05;
    const double slack = std::clamp(2 * (1 - std::sqrt(crowding())), kLeastSlack, 1.0);
    return {std::max(tol * slack, 2 * precision), crowding()};
  }
};

}  // namespace ff
