#include "problems/completion/offsets.hpp"

namespace ff {

Factors absorb_offsets(const Factors& factors) {
  return with_field(factors.complex, [&]<class S>(S) {
    MatrixOf<S> left = MatrixOf<S>::Zero(factors.rows, factors.rank + 2),
                right = MatrixOf<S>::Zero(factors.cols, factors.rank + 2);
    left.leftCols(factors.rank) = factors.left_as<S>();
    right.leftCols(factors.rank) = factors.right_as<S>();
    right.col(factors.rank).setOnes();
    left.col(factors.rank + 1).setOnes();
    if (factors.row_offset.size())
      left.col(factors.rank) = as_matrix<S>(factors.row_offset.data(), factors.rows, 1);
    if (factors.col_offset.size())
      right.col(factors.rank + 1) =
          as_matrix<S>(factors.col_offset.data(), factors.cols, 1).conjugate();
    return Factors::of<S>(left, right);
  });
}

void centre_factors(Factors& factors) {
  if (factors.col_offset.size() == 0) return;
  with_field(factors.complex, [&]<class S>(S) {
    auto left = as_matrix<S>(factors.left.data(), factors.rows, factors.rank);
    auto right = as_matrix<S>(factors.right.data(), factors.cols, factors.rank);
    auto col_offset = as_matrix<S>(factors.col_offset.data(), factors.cols, 1);
    const MatrixOf<S> left_mean = left.colwise().mean();
    col_offset += Algebra<S>::times(right, MatrixOf<S>(left_mean.adjoint())).conjugate();
    left.rowwise() -= left_mean.row(0);
    if (factors.row_offset.size() == 0) return;
    auto row_offset = as_matrix<S>(factors.row_offset.data(), factors.rows, 1);
    const MatrixOf<S> right_mean = right.colwise().mean();
    Algebra<S>::add_product(row_offset, 1, left, MatrixOf<S>(right_mean.adjoint()));
    right.rowwise() -= right_mean.row(0);
  });
}

void centre_row_offsets(Factors& factors) {
  if (factors.row_offset.size() == 0 || factors.col_offset.size() == 0) return;
  auto row_offset = factors.row_offset.reshaped(factors.parts(), factors.rows);
  const Vector level = row_offset.rowwise().mean();
  row_offset.colwise() -= level;
  factors.col_offset.reshaped(factors.parts(), factors.cols).colwise() += level;
}

Factors transpose_of(Factors factors) {
  std::swap(factors.rows, factors.cols);
  factors.left.swap(factors.right);
  factors.row_offset.swap(factors.col_offset);
  if (!factors.complex) return factors;
  for (Vector* factor : {&factors.left, &factors.right}) {
    factor->reshaped(2, factor->size() / 2).row(1) *= -1;
  }
  return factors;
}

}  // namespace ff
