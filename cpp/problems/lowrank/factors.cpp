#include "problems/lowrank/factors.hpp"

#include <cmath>

#include "linalg/canonical.hpp"

namespace ff {
namespace {

// Brings both factors to order 1, and returns what their product was divided by.
double normalise(Factors& factors) {
  double removed = 1;
  for (Vector* factor : {&factors.left, &factors.right}) {
    const double peak = factor->size() ? factor->cwiseAbs().maxCoeff() : 0;
    if (peak > 0) *factor /= peak;
    removed *= peak;
  }
  return removed;
}

template <class Scalar>
void adopt(Factors& factors, const MatrixOf<Scalar>& u, const Vector& values,
           const MatrixOf<Scalar>& v, Index rank) {
  Eigen::VectorX<Scalar> roots(rank);
  for (Index k = 0; k < rank; ++k) {
    const Complex phase =
        canonical_phase(flatten<Scalar>(v.col(k)), factors.complex) * std::sqrt(values[k]);
    if constexpr (kParts<Scalar> == 2)
      roots[k] = phase;
    else
      roots[k] = phase.real();
  }
  factors.rank = rank;
  factors.left = flatten<Scalar>(u.leftCols(rank) * roots.asDiagonal());
  factors.right = flatten<Scalar>(v.leftCols(rank) * roots.asDiagonal());
}

}  // namespace

void Factors::scale(double factor) {
  left *= std::sqrt(factor);
  right *= std::sqrt(factor);
  row_offset *= factor;
  col_offset *= factor;
}

void Factors::pad_to(Index wanted) {
  rank = std::max(rank, wanted);
  left.conservativeResizeLike(Vector::Zero(rows * rank * parts()));
  right.conservativeResizeLike(Vector::Zero(cols * rank * parts()));
}

Vector Factors::balance(Index most) {
  if (rank == 0) return {};
  const double size = normalise(*this);
  return with_field(complex, [&]<class S>(S) {
    const auto svd = Algebra<S>::svd_of_product(left_as<S>(), right_as<S>());
    const Vector values = size * svd.values;
    adopt<S>(*this, svd.left, values, svd.right, std::min(most, values.size()));
    return values;
  });
}

double Factors::make_positive(Index most) {
  if (rank == 0) return 0;
  const double size = normalise(*this);
  return with_field(complex, [&]<class S>(S) {
    using Math = Algebra<S>;
    MatrixOf<S> both(rows, 2 * rank);
    both << left_as<S>(), right_as<S>();
    const MatrixOf<S> basis = Math::basis_for(both);
    const MatrixOf<S> core =
        Math::times(Math::inner(basis, left_as<S>()), Math::inner(right_as<S>(), basis));
    const auto pairs = Math::hermitian_eigen((core + core.adjoint()) / 2);
    const MatrixOf<S> vectors = Math::times(basis, pairs.vectors);
    adopt<S>(*this, vectors, size * pairs.values, vectors,
             std::min({most, rank, (pairs.values.array() > 0).count()}));
    return size * pairs.values.cwiseMin(0).norm();
  });
}

double distance(const Factors& a, const Factors& b) {
  Factors gap{a.rows,
              a.cols,
              a.rank + b.rank,
              a.complex,
              Vector(a.left.size() + b.left.size()),
              Vector(a.right.size() + b.right.size())};
  gap.left << a.left, -b.left;
  gap.right << a.right, b.right;
  return gap.balance(0).norm();
}

Vector kurtosis(const Matrix& columns) {
  const Vector energy = columns.colwise().squaredNorm(),
               fourth = columns.array().square().square().colwise().sum();
  return columns.rows() * fourth.array() / (energy.array().square() + 1e-300);
}

double freedom(Index rows, Index cols, Index rank, bool complex, bool psd) {
  const double r = rank;
  if (psd) return complex ? 2 * r * rows - r * r : r * rows - r * (r - 1) / 2;
  return (complex ? 2 : 1) * r * (rows + cols - r);
}

}  // namespace ff
