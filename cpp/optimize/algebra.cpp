#include "optimize/algebra.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/SVD>

#include "kernels/table.hpp"
#include "runtime/team.hpp"

namespace ff {
namespace {

constexpr Index kProductGrain = 1 << 17;  // multiplications worth a task
constexpr Index kStripRows = 1 << 14;     // between two checkpoints

template <class Scalar>
const double* numbers(const Scalar* data) {
  return reinterpret_cast<const double*>(data);
}

template <class Body>
void for_each_strip(Range range, const Body& body) {
  for (Index first = range.begin; first < range.end; first += kStripRows) {
    if (first > range.begin) checkpoint();
    body(first, std::min(kStripRows, range.end - first));
  }
}

}  // namespace

template <class Scalar>
auto Algebra<Scalar>::inner(const View& a, const View& b) -> Dense {
  if (a.size() == 0 || b.size() == 0) return Dense::Zero(a.cols(), b.cols());
  return parallel_sum(a.rows(), ceil_div(kProductGrain, a.cols() * b.cols()), [&](Range range) {
    Dense c = Dense::Zero(a.cols(), b.cols());
    for_each_strip(range, [&](Index first, Index count) {
      kernels().product({kParts<Scalar> == 2, true, a.cols(), b.cols(), count, 1,
                         numbers(a.data() + first), numbers(b.data() + first),
                         reinterpret_cast<double*>(c.data()), a.outerStride(), b.outerStride(),
                         c.rows()});
    });
    return c;
  });
}

template <class Scalar>
void Algebra<Scalar>::add_product(Eigen::Ref<Dense> c, double alpha, const View& a, const View& b) {
  if (a.size() == 0 || b.size() == 0) return;
  parallel_ranges(a.rows(), ceil_div(kProductGrain, b.size()), [&](Range range) {
    for_each_strip(range, [&](Index first, Index count) {
      kernels().product({kParts<Scalar> == 2, false, count, b.cols(), a.cols(), alpha,
                         numbers(a.data() + first), numbers(b.data()),
                         reinterpret_cast<double*>(c.data() + first), a.outerStride(),
                         b.outerStride(), c.outerStride()});
    });
  });
}

template <class Scalar>
auto Algebra<Scalar>::times(const View& a, const View& b) -> Dense {
  Dense c = Dense::Zero(a.rows(), b.cols());
  add_product(c, 1, a, b);
  return c;
}

// Projects, then whitens by the block's own Gram matrix; again until neither changes much.
template <class Scalar>
void Algebra<Scalar>::orthonormalize(Dense& block, const View& basis, Random& random) {
  if (block.cols() == 0) return;
  for (int round = 0; round < 8; ++round) {
    const Dense shadow = inner(basis, block);
    add_product(block, -1, basis, shadow);
    Dense gram = inner(block, block);
    const Vector energy = gram.diagonal().real(), removed = shadow.colwise().squaredNorm();
    bool replaced = false;
    for (Index k = 0; k < block.cols(); ++k) {
      if (energy[k] > 1e-26 * removed[k] && energy[k] > 1e-280) continue;
      random.fill_normal(reinterpret_cast<double*>(block.col(k).data()),
                         block.rows() * kParts<Scalar>);
      replaced = true;
    }
    if (replaced) continue;
    const Vector scale = energy.cwiseSqrt().cwiseInverse();
    const Eigenpairs pairs = hermitian_eigen(scale.asDiagonal() * gram * scale.asDiagonal());
    const Vector stretch = pairs.values.cwiseMax(1e-14).cwiseSqrt().cwiseInverse();
    block = times(block, Dense(scale.asDiagonal() * pairs.vectors * stretch.asDiagonal()));
    if (pairs.values.minCoeff() > 0.01 && (removed.array() < 10 * energy.array()).all()) return;
  }
}

template <class Scalar>
auto Algebra<Scalar>::hermitian_eigen(const Dense& a) -> Eigenpairs {
  if (a.size() == 0) return {};
  const Eigen::SelfAdjointEigenSolver<Dense> solver(a);
  return {solver.eigenvalues().reverse(), solver.eigenvectors().rowwise().reverse()};
}

template <class Scalar>
auto Algebra<Scalar>::svd(const Dense& square) -> Singular {
  if (square.size() == 0) return {};
  const Eigen::JacobiSVD<Dense,
                         int(Eigen::NoQRPreconditioner) | Eigen::ComputeFullU | Eigen::ComputeFullV>
      solver(square);
  if (solver.info() != Eigen::Success)
    return {square, Vector::Constant(square.rows(), NAN), square};
  return {solver.matrixU(), solver.singularValues(), solver.matrixV()};
}

template <class Scalar>
auto Algebra<Scalar>::svd_of_product(const View& left, const View& right) -> Singular {
  const Dense u = basis_for(left), v = basis_for(right);
  // The core is padded to a square.
  const Index size = std::max(u.cols(), v.cols()), count = std::min(u.cols(), v.cols());
  Dense padded = Dense::Zero(size, size);
  padded.topLeftCorner(u.cols(), v.cols()) = times(inner(u, left), inner(right, v));
  const Singular core = svd(padded);
  return {times(u, core.left.topLeftCorner(u.cols(), count)), core.values.head(count),
          times(v, core.right.topLeftCorner(v.cols(), count))};
}

template <class Scalar>
auto Algebra<Scalar>::basis_for(const View& a) -> Dense {
  if (a.cols() >= a.rows()) return Dense::Identity(a.rows(), a.rows());
  Random random(0);
  Dense basis = a;
  orthonormalize(basis, Dense(a.rows(), 0), random);
  return basis;
}

template <class Scalar>
auto Algebra<Scalar>::hermitian_power(const Dense& a, double power, double floor) -> Dense {
  if (a.size() == 0) return a;
  const Eigenpairs pairs = hermitian_eigen(a);
  const Vector values =
      pairs.values.cwiseMax(std::max(floor * pairs.values[0], 1e-150)).array().pow(power);
  return times(Dense(pairs.vectors * values.asDiagonal()), Dense(pairs.vectors.adjoint()));
}

template <class Scalar>
double Algebra<Scalar>::rotation_distance(const View& a, const View& b) {
  if (a.cols() == 1) {
    const Scalar overlap = a.col(0).dot(b.col(0));
    return (a.col(0) * (overlap == 0.0 ? 1 : overlap / std::abs(overlap)) - b.col(0)).norm();
  }
  const Singular overlap = svd(inner(a, b));
  Dense gap = b;
  add_product(gap, -1, a, times(overlap.left, Dense(overlap.right.adjoint())));
  return gap.norm();
}

std::optional<Matrix> cholesky(Matrix a) {
  // By panels, so that nearly all the work is in threaded products.
  constexpr Index kPanel = 96;
  for (Index first = 0; first < a.rows(); first += kPanel) {
    const Index width = std::min(kPanel, a.rows() - first), height = a.rows() - first;
    Algebra<double>::add_product(a.block(first, first, height, width), -1,
                                 a.block(first, 0, height, first),
                                 Matrix(a.block(first, 0, width, first).transpose()));
    const Eigen::LLT<Matrix> corner(a.block(first, first, width, width));
    if (corner.info() != Eigen::Success) return std::nullopt;
    corner.matrixU().solveInPlace<Eigen::OnTheRight>(
        a.block(first + width, first, height - width, width));
    a.block(first, first, width, width) = corner.matrixL();
    a.block(0, first, first, width).setZero();
    checkpoint();
  }
  return a;
}

template struct Algebra<double>;
template struct Algebra<Complex>;

}  // namespace ff
