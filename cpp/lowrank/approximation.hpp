// The best approximation of a given rank to a whole matrix.
#pragma once

#include "lowrank/factors.hpp"
#include "operators/operator.hpp"

namespace ff {

// `op` has been surveyed, and knows its rows' energies.
MatrixResult approximate(const Operator& op, const MatrixRequest& request);

}  // namespace ff
