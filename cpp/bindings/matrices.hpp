// Requests and results of the matrix solvers.
#pragma once

#include "bindings/common.hpp"
#include "data/samples.hpp"
#include "problems/lowrank/factors.hpp"

namespace ff {

// From the attributes of a Python object.
MatrixRequest matrix_request(const py::object& question, const Session& session);
py::dict to_dict(MatrixResult& result);

// Between a column-major matrix and an array with one row for each of its columns.
Matrix to_matrix(const Doubles& array);
Doubles to_array(const Matrix& matrix);

// (matrix, observed or None), or (shape, rows, cols, values, whether pairs may repeat).
struct Observations {
  explicit Observations(const py::tuple& source);

  std::optional<MatrixView> matrix, observed;
  Triplets triplets{};

  double count() const { return matrix ? double(matrix->rows) * matrix->cols : triplets.count; }
  Samples collect() const {
    return matrix ? collect_samples(*matrix, observed ? &*observed : nullptr)
                  : collect_samples(triplets);
  }
};

}  // namespace ff
