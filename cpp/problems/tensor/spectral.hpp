// A start for further outer products where entries are too sparse for random directions to feel
// them. For each axis it takes the leading eigenvectors of the unfolding's Gram matrix, less its
// diagonal, which sampling inflates (Cai, Li, Poor and Chen, 2019).
#pragma once

#include "problems/tensor/entries.hpp"

namespace ff {

// Random mixtures of those eigenvectors: `count` rows of about unit mean square, and a column for
// each slice.
Matrix spectral_directions(const Cells& cells, const Vector& residuals, Index count,
                           Random& random);

}  // namespace ff
