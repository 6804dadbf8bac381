// Eigen's matrix product and eigensolver, at this level's vector width.
#include <Eigen/Eigenvalues>
#include <complex>

#include "kernels/table.hpp"

namespace ff {
namespace {

template <class Scalar>
void multiply(const Product& p) {
  using Dense = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic>;
  using Stride = Eigen::OuterStride<>;
  const auto read = [](const double* data, Index rows, Index cols, Index stride) {
    return Eigen::Map<const Dense, 0, Stride>(reinterpret_cast<const Scalar*>(data), rows, cols,
                                              Stride(stride));
  };
  const auto b = read(p.b, p.depth, p.cols, p.b_stride);
  Eigen::Map<Dense, 0, Stride> c(reinterpret_cast<Scalar*>(p.c), p.rows, p.cols,
                                 Stride(p.c_stride));
  if (p.adjoint) {
    c.noalias() += read(p.a, p.depth, p.rows, p.a_stride).adjoint() * b;
  } else {
    c.noalias() += read(p.a, p.rows, p.depth, p.a_stride) * b;
  }
}

template <class Scalar>
void decompose(Index size, const double* matrix, double* values, double* vectors) {
  using Dense = Eigen::MatrixX<Scalar>;
  const Eigen::SelfAdjointEigenSolver<Dense> solver(
      Dense::Map(reinterpret_cast<const Scalar*>(matrix), size, size));
  Eigen::VectorXd::Map(values, size) = solver.eigenvalues().reverse();
  Dense::Map(reinterpret_cast<Scalar*>(vectors), size, size) =
      solver.eigenvectors().rowwise().reverse();
}

}  // namespace

void add_algebra_kernels(Kernels& table) {
  table.hermitian_eigen[false] = decompose<double>;
  table.hermitian_eigen[true] = decompose<std::complex<double>>;
  table.product = [](const Product& p) {
    p.complex ? multiply<std::complex<double>>(p) : multiply<double>(p);
  };
}

}  // namespace ff
