// Other ways to write an estimate that has offsets.
#pragma once

#include "problems/lowrank/factors.hpp"

namespace ff {

// With the offsets as two more columns of the factors.
Factors absorb_offsets(const Factors& factors);

// Moves the means of the factors into the offsets that there are.
void centre_factors(Factors& factors);

// Moves the mean of the row offsets into the column offsets, if there are both.
void centre_row_offsets(Factors& factors);

// Without conjugation.
Factors transpose_of(Factors factors);

}  // namespace ff
