// A matrix of compressed sparse rows.
#pragma once

#include <memory>

#include "kernels/table.hpp"
#include "operators/dense.hpp"

namespace ff {

std::unique_ptr<Operator> make_sparse(const SparseRows& matrix, Storage storage, Index cols,
                                      Preparation);

}  // namespace ff
