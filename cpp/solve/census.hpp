// What a misfit says about an answer, for any model with `unknowns` real degrees of freedom.
#pragma once

#include <algorithm>
#include <cmath>

#include "optimize/objective.hpp"

namespace ff {

struct Census {
  double measurements, unknowns;

  double spare() const { return measurements - unknowns; }
  double crowding() const { return std::min(1.0, unknowns / std::max(1.0, measurements)); }

  // The relative noise that would leave this misfit.
  double noise(double residual) const {
    return residual * std::sqrt(measurements / std::max(1.0, spare()));
  }

  // The relative error that this much noise causes, if the measurements are well spread.
  double error(double residual) const {
    return noise(residual) * std::sqrt(unknowns / std::max(1.0, spare()));
  }

  // Wrong local minima leave more noise than this. With few spare measurements one of them can fit
  // by luck, hence the second bound.
  double spurious_noise() const {
    if (spare() <= 0) return 0;
    return std::min({0.25, 0.4 * square(1 - crowding()), 0.5 * std::pow(1e-9, 1 / spare())});
  }

  // The misfit that leaves a relative error of about `tol`, if rounding allows.
  Goal goal(double tol, double precision) const {
    const double slack = std::clamp(2 * (1 - std::sqrt(crowding())), 0.05, 1.0);
    return {std::max(tol * slack, 2 * precision), crowding()};
  }
};

}  // namespace ff
