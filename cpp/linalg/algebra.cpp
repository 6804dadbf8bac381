#include "linalg/algebra.hpp"

#include <Eigen/Cholesky>
#include <Eigen/SVD>

#include "kernels/table.hpp"
#include "runtime/interruptible.hpp"
#include "runtime/team.hpp"

namespace ff {
namespace {

constexpr Index kProductGrain = 1 << 17;  // multiplications worth a task
// Between two checkpoints lie at most this many rows, and this many multiplications.
constexpr Index kStripRows = 1 << 12, kStripWork = 1 << 29;
// The slowest factorisation, Jacobi's SVD, takes some 50 n^3 multiplications: 2^29 at this size.
constexpr Index kLongFactorisation = 220;

template <class Scalar>
const double* numbers(const Scalar* data) {
  return reinterpret_cast<const double*>(data);
}

template <class Body>
void for_each_strip(Range range, Index row_cost, const Body& body) {
  const Index rows = std::min(kStripRows, ceil_div(kStripWork, row_cost));
  for (Index first = range.begin; first < range.end; first += rows) {
    if (first > range.begin || rows < kStripRows) checkpoint();
    body(first, std::min(rows, range.end - first));
  }
}

// factorise(a), in a way that Ctrl-C need not wait for.
template <class Dense, class Factorise>
auto factorised(const Dense& a, Factorise factorise) {
  if (a.rows() < kLongFactorisation) return factorise(a);
  return run_interruptibly([a, factorise] { return factorise(a); });
}

// Eigen's product first copies its operands, which costs more than the rest if one is narrow. The
// columns then go to the kernels of the sweep instead, as real rows.
template <class View>
bool is_narrow(const View& a, const View& b) {
  return std::min(a.cols(), b.cols()) <= 32;
}

template <class View>
RowBlock as_rows(const View& a) {
  using Scalar = View::Scalar;
  return {reinterpret_cast<const char*>(a.data()), a.outerStride() * Index(sizeof(Scalar)),
          a.cols(), a.rows() * kParts<Scalar>};
}

// Re(a^H b).
template <class A, class B>
Matrix real_inner(const A& a, const B& b) {
  Matrix c(a.cols(), b.cols());
  kernels().twice.forward[kFloat64](
      as_rows(a), {numbers(b.data()), b.outerStride() * kParts<typename B::Scalar>, b.cols()},
      {c.data(), c.rows(), c.cols()});
  return c;
}

// c += a b, for real b.
template <class C, class A>
void add_real_combinations(C&& c, const A& a, const Matrix& b) {
  kernels().twice.adjoint[kFloat64](as_rows(a), {b.data(), b.rows(), b.cols()},
                                    {reinterpret_cast<double*>(c.data()),
                                     c.outerStride() * kParts<typename A::Scalar>, b.cols()});
}

// c += a b or a^H b.
template <class C, class A, class B>
void add_wide_product(C&& c, const A& a, bool adjoint, const B& b) {
  kernels().product({kParts<typename A::Scalar> == 2, adjoint, c.rows(), c.cols(), b.rows(),
                     numbers(a.data()), numbers(b.data()), reinterpret_cast<double*>(c.data()),
                     a.outerStride(), b.outerStride(), c.outerStride()});
}

template <class Dense>
Eigen::LLT<Dense> llt(const Dense& a) {
  return factorised(a, [](const Dense& matrix) { return Eigen::LLT<Dense>(matrix); });
}

// L^-1 for a = L L^H, if a is positive definite. Its squared norm bounds 1 / the least eigenvalue.
template <class Dense>
std::optional<Dense> inverse_factor(const Dense& a) {
  const Eigen::LLT<Dense> factor = llt(a);
  if (factor.info() != Eigen::Success) return std::nullopt;
  Dense inverse = Dense::Identity(a.rows(), a.rows());
  for (Index k = 0; k < a.rows(); ++k) {
    const Index rest = a.rows() - k;
    factor.matrixLLT()
        .bottomRightCorner(rest, rest)
        .template triangularView<Eigen::Lower>()
        .solveInPlace(inverse.col(k).tail(rest));
    if (rest >= kLongFactorisation) checkpoint();
  }
  return inverse;
}

// V diag(values^power), with the eigenvalues floored at `floor` times the largest.
template <class Scalar>
MatrixOf<Scalar> scaled_eigenvectors(const MatrixOf<Scalar>& a, double power, double floor) {
  const auto pairs = Algebra<Scalar>::hermitian_eigen(a);
  const Vector values =
      pairs.values.cwiseMax(std::max(floor * pairs.values[0], 1e-150)).array().pow(power);
  return pairs.vectors * values.asDiagonal();
}

}  // namespace

template <class Scalar>
auto Algebra<Scalar>::inner(const View& a, const View& b) -> Dense {
  if (a.size() == 0 || b.size() == 0) return Dense::Zero(a.cols(), b.cols());
  return parallel_sum(a.rows(), ceil_div(kProductGrain, a.cols() * b.cols()), [&](Range range) {
    Dense c = Dense::Zero(a.cols(), b.cols());
    for_each_strip(range, c.size(), [&](Index first, Index count) {
      const auto left = a.middleRows(first, count), right = b.middleRows(first, count);
      if (!is_narrow(a, b)) return add_wide_product(c, left, true, right);
      c.real() += real_inner(left, right);
      if constexpr (kParts<Scalar> == 2)
        c.imag() += real_inner(left, Dense(Complex(0, -1) * right));
    });
    return c;
  });
}

template <class Scalar>
void Algebra<Scalar>::add_product(Eigen::Ref<Dense> c, double alpha, const View& a, const View& b) {
  if (a.size() == 0 || b.size() == 0) return;
  const Matrix real = alpha * b.real();
  parallel_ranges(a.rows(), ceil_div(kProductGrain, b.size()), [&](Range range) {
    for_each_strip(range, b.size(), [&](Index first, Index count) {
      const auto left = a.middleRows(first, count);
      auto out = c.middleRows(first, count);
      if (!is_narrow(a, b)) return add_wide_product(out, left, false, Dense(alpha * b));
      add_real_combinations(out, left, real);
      if constexpr (kParts<Scalar> == 2) {
        Dense turned = Dense::Zero(count, b.cols());
        add_real_combinations(turned, left, alpha * b.imag());
        out += Complex(0, 1) * turned;
      }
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
    gram = scale.asDiagonal() * gram * scale.asDiagonal();
    // A triangular change keeps nearly orthogonal columns as they are.
    const std::optional<Dense> inverse = inverse_factor(gram);
    const double stretch = inverse ? inverse->squaredNorm() : INFINITY;
    const Dense change =
        stretch < 1e14 ? inverse->adjoint() : scaled_eigenvectors<Scalar>(gram, -0.5, 1e-14);
    block = times(block, Dense(scale.asDiagonal() * change));
    if (stretch < 100 + block.cols() && (removed.array() < 10 * energy.array()).all()) return;
  }
}

template <class Scalar>
auto Algebra<Scalar>::hermitian_eigen(const Dense& a) -> Eigenpairs {
  if (a.size() == 0) return {};
  return factorised(a, [](const Dense& matrix) {
    const Index size = matrix.rows();
    Eigenpairs pairs{Vector(size), Dense(size, size)};
    kernels().hermitian_eigen[kParts<Scalar> == 2](size, numbers(matrix.data()),
                                                   pairs.values.data(),
                                                   reinterpret_cast<double*>(pairs.vectors.data()));
    return pairs;
  });
}

template <class Scalar>
auto Algebra<Scalar>::svd(const Dense& square) -> Singular {
  if (square.size() == 0) return {};
  return factorised(square, [](const Dense& matrix) -> Singular {
    constexpr int kOptions =
        int(Eigen::NoQRPreconditioner) | Eigen::ComputeFullU | Eigen::ComputeFullV;
    const Eigen::JacobiSVD<Dense, kOptions> solver(matrix);
    if (solver.info() != Eigen::Success)
      return {matrix, Vector::Constant(matrix.rows(), NAN), matrix};
    return {solver.matrixU(), solver.singularValues(), solver.matrixV()};
  });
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
auto Algebra<Scalar>::inverse(const Dense& a, double floor) -> Dense {
  if (a.size() == 0) return a;
  std::optional<Dense> half = inverse_factor(a);
  if (!half || !(half->squaredNorm() * std::max(floor * std::real(a.trace()), 1e-150) < 1))
    half = scaled_eigenvectors<Scalar>(a, -0.5, floor).adjoint();
  return inner(*half, *half);
}

template <class Scalar>
auto Algebra<Scalar>::root(const Dense& a) -> Dense {
  const Eigen::LLT<Dense> factor = llt(a);
  if (factor.info() == Eigen::Success) return factor.matrixL();
  return scaled_eigenvectors<Scalar>(a, 0.5, 1e-15);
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
