// A low-rank matrix from linear measurements of it.
#pragma once

#include "operators/operator.hpp"
#include "problems/lowrank/factors.hpp"

namespace ff {

struct SensingResult : MatrixResult {
  // Least squares on this share of the entries, each with the noise of one measurement, would
  // leave the same error.
  double share = 1;
};

// Each row of `op` is a `rows` x `cols` matrix, flattened by columns or else by rows. `data` is
// interleaved, with NaN where missing.
SensingResult sense(const Operator& op, Index rows, Index cols, bool by_columns, Vector data,
                    const MatrixRequest& request);

}  // namespace ff
