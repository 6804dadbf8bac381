// What the bindings of the matrix solvers share.
#pragma once

#include "bindings/common.hpp"
#include "data/samples.hpp"
#include "problems/lowrank/factors.hpp"

namespace ff {

// Between a column-major matrix and an array with one row for each of its columns.
Matrix to_matrix(const Doubles& array);
Doubles to_array(const Matrix& matrix);

// A matrix with gaps, read where it lies in Python's arrays: dense, or as a list of entries.
struct Observations {
  std::optional<MatrixView> matrix = {};
  std::optional<MatrixView> observed = {};
  Triplets triplets = {};
  py::object owner = {};

  double count() const { return matrix ? double(matrix->rows) * matrix->cols : triplets.count; }
  Samples collect() const {
    return matrix ? collect_samples(*matrix, observed ? &*observed : nullptr)
                  : collect_samples(triplets);
  }
};

}  // namespace ff
