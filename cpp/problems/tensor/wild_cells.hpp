// Wild cells in a tensor. They are found as in a matrix, whose features are the slices of the
// shortest axis.
#pragma once

#include "problems/tensor/tensor.hpp"

namespace ff {

// Fits the entries without the suspects, and again if some of those were predicted after all.
TensorResult fit_without_wild_cells(TensorEntries& entries,
                                    const std::function<TensorResult(TensorEntries&)>& fit);

}  // namespace ff
