// A low-rank estimate, and what the matrix solvers are asked and give back.
#pragma once

#include "linalg/algebra.hpp"
#include "optimize/method.hpp"
#include "solve/verdict.hpp"

namespace ff {

// left right^H + row_offset + col_offset. The factors are column-major, and the offsets optional.
struct Factors {
  Index rows = 0, cols = 0, rank = 0;
  bool complex = false;
  Vector left = {}, right = {}, row_offset = {}, col_offset = {};

  Index parts() const { return complex ? 2 : 1; }

  template <class Scalar>
  auto left_as() const {
    return as_matrix<Scalar>(left.data(), rows, rank);
  }
  template <class Scalar>
  auto right_as() const {
    return as_matrix<Scalar>(right.data(), cols, rank);
  }

  template <class Scalar>
  static Factors of(const MatrixOf<Scalar>& left, const MatrixOf<Scalar>& right) {
    return {left.rows(),         right.rows(),  left.cols(),
            kParts<Scalar> == 2, flatten(left), flatten(right)};
  }

  // Multiplies the estimate.
  void scale(double factor);
  // Appends zero columns.
  void pad_to(Index wanted);

  // The same product with orthogonal columns of equal and decreasing norms in both factors, cut to
  // `most` of them. Returns all the singular values.
  Vector balance(Index most);
  // The nearest positive semidefinite product of at most that rank, with right = left. Returns the
  // norm of the negative part that this drops.
  double make_positive(Index most);

  std::vector<Vector> snapshot() const { return {left, right}; }
};

// |a - b| over the factor parts.
double distance(const Factors& a, const Factors& b);

// Of each column, about zero: 3 if it is normal, more if a few entries hold most of it.
Vector kurtosis(const Matrix& columns);

// Real degrees of freedom of a matrix of that rank.
double freedom(Index rows, Index cols, Index rank, bool complex, bool psd);

struct MatrixRequest {
  std::optional<Index> rank;
  bool psd = false;
  std::optional<bool> offsets;
  std::optional<double> noise, outlier_fraction;
  Method method;
  Start start = Start::kAuto;
  Factors init;
  double init_noise = 0;  // of the fit that `init` came from, if any
  Controls controls;
};

struct MatrixResult {
  Report report;
  Factors factors;
  double noise = 0;
};

}  // namespace ff
