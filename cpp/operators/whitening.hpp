// Finding a geometry for an awkward operator, by the cheapest means that works.
#pragma once

#include "operators/geometry.hpp"

namespace ff {

// The largest Gram matrix that is factored, in real numbers a side.
constexpr Index kMaxFactorSize = 8192;

// Evens out the rows if `balance_rows`, then the columns. Adds the passes used to `passes`.
Geometry whiten(const Operator& op, const Vector& free, bool balance_rows, Random random,
                double& passes);

// Makes the whitening exact, for rows weighted by `weight`, which may be null.
void factor_gram(const Operator& op, const double* weight, const Vector& free, Geometry& geometry,
                 double& passes);

}  // namespace ff
