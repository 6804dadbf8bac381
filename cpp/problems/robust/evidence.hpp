// What can be measured of a finished split, for `judge`.
#pragma once

#include "problems/robust/patch.hpp"
#include "problems/robust/uncertainty.hpp"

namespace ff {

Evidence gather_evidence(const Separation& job, const Outliers& outliers,
                         const Uncertainty& uncertainty, const std::optional<DensePatch>& patch);

// The root mean square noise in the user's units, of one real number; 0 for exact data.
double found_noise(const Separation& job);

}  // namespace ff
