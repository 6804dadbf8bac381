// Projected gradient descent with Barzilai-Borwein steps and a non-monotone line search.
#pragma once

#include "optimize/lbfgs.hpp"

namespace ff {

using Projection = std::function<void(Vector&)>;

// As `minimize`, over the set that `project` maps onto, which need not be convex.
Value minimize_within(const Objective& objective, const Projection& project, Vector& x,
                      double scale, const Goal& goal, Monitor& monitor, const Observer& observer,
                      const Sharpener& sharpen);

}  // namespace ff
