// Eigen's matrix product, at this level's vector width.
#include <Eigen/Core>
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
    c.noalias() += Scalar(p.alpha) * read(p.a, p.depth, p.rows, p.a_stride).adjoint() * b;
  } else {
    c.noalias() += Scalar(p.alpha) * read(p.a, p.rows, p.depth, p.a_stride) * b;
  }
}

}  // namespace

void add_product_kernels(Kernels& table) {
  table.product = [](const Product& p) {
    p.complex ? multiply<std::complex<double>>(p) : multiply<double>(p);
  };
}

}  // namespace ff
