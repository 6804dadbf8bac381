// The best approximation of a given rank, by block Lanczos.
#pragma once

#include "operators/operator.hpp"
#include "problems/lowrank/factors.hpp"

namespace ff {

// Of the operator with its gain, as balanced factors. With `psd` it must be Hermitian, and the
// factors are those of its largest positive eigenvalues. Each look at the estimate is an iteration
// of `monitor`, whose misfit is taken relative to the root of `energy`, the sum of squares, if that
// is positive.
Factors truncated_svd(const Operator& op, Index rank, bool psd, double tol, Monitor& monitor,
                      Random random, double energy = 0, const Factors* start = nullptr);

// Correcting the vectors of a compact copy takes a few passes with all of them, which are bound by
// arithmetic. So the copy pays only for a few vectors, and a matrix beyond the cache.
inline bool compact_copy_pays(double bytes, Index rank) { return rank <= 24 && bytes > 24e6; }

// The same for a start: rough, and with its passes counted but not its iterations.
Factors spectral_factors(const Operator& op, Index rank, bool psd, double tol, Monitor& monitor,
                         Random random);

}  // namespace ff
