// Choosing one among the answers that no data could tell apart.
#pragma once

#include "linalg/vectors.hpp"

namespace ff {

// The unit number that makes x as real as it can be, with a positive sum: +1 or -1 for real x.
Complex canonical_phase(const Eigen::Ref<const Vector>& x, bool complex);

// Mixes `rank` vectors into orthogonal ones of decreasing norm, each in its canonical phase.
void canonicalize(Vector& x, bool complex, Index rank);

}  // namespace ff
