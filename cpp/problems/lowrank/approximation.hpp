// The best approximation of a given rank to a whole matrix.
#pragma once

#include "operators/operator.hpp"
#include "problems/lowrank/factors.hpp"

namespace ff {

// `op` has been surveyed, and knows its rows' energies.
MatrixResult approximate(const Operator& op, const MatrixRequest& request);

}  // namespace ff
