// The gradient of the misfit on sampled entries, for one factor.
#pragma once

#include "problems/completion/side.hpp"

namespace ff {

// Factors with a line's numbers adjacent, one column for each line. Sets `gradient`, likewise, to
// P(own other^H - Y) other, or with `conjugate_data` the same for conj(Y). Returns the squared
// misfit.
double sampled_gradient(const SparseRows& entries, Storage storage, const Matrix& own,
                        const Matrix& other, bool conjugate_data, Matrix& gradient);

}  // namespace ff
