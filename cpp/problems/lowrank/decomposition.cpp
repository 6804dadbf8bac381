#include "problems/lowrank/decomposition.hpp"

#include <cmath>

namespace ff {
namespace {

// A compact copy is another matrix, whose own products round no worse than this.
constexpr double kWorstRounding = 1e-6;
// In roundings: a residual that can fall no further, and values that are blurred together.
constexpr double kResidualFloor = 8;
constexpr double kBlur = 30;
// Values within so many residuals of each other may be copies.
constexpr double kResidualsApart = 300;
// A power step is trusted to leave no less than this share of the error.
constexpr double kLeastLeftOver = 0.03;
// Across a relative gap below this, either vector approximates as well.
constexpr double kLeastGap = 1e-3;
// A value is clear of rounding above this share of the largest, and so many roundings of it.
constexpr double kClearShare = 1e-8;
constexpr double kClearRoundings = 10;

}  // namespace

template <class Scalar>
Decomposition<Scalar>::Decomposition(Problem problem, Index width, Random random,
                                     const Dense& start)
    : problem_(std::move(problem)),
      lanczos_(problem_.op->cols, problem_.rank, width, random, start) {}

template <class Scalar>
void Decomposition<Scalar>::deflate(Dense& vectors) const {
  if (problem_.locked.size())
    Math::add_product(vectors, -1, problem_.locked, Math::inner(problem_.locked, vectors));
}

// A^H A takes one fused pass, as A alone does.
template <class Scalar>
void Decomposition<Scalar>::multiply(const Operator& source) {
  Dense block = lanczos_.block();
  deflate(block);
  if (problem_.psd) return lanczos_.tell(source.times(block));
  Vector products;
  source.evaluate(flatten(block), {}, &products);
  block = as_matrix<Scalar>(products.data(), source.cols, width());
  deflate(block);
  lanczos_.tell(std::move(block));
}

// At the rate of a Chebyshev polynomial across the gap.
template <class Scalar>
double Decomposition<Scalar>::passes_needed(double tol) {
  const Index rank = problem_.rank;
  if (!started() && width() < rank) return ceil_div(rank, width()) + 2;
  if (!has_seen_rest()) return 1;
  const Vector& values = lanczos_.values();
  const double bottom = std::min(0.0, values.minCoeff()), next = values[rank];
  const double rate = std::acosh(1 + 2 * (values[rank - 1] - next) / (next - bottom + 1e-300));
  const double passes = 0.9 * std::log(excess(tol)) / rate;
  return passes > 1 ? passes : 1;
}

// Of a product with A^H A: its two factors are as large as all of A, and as what is left of it.
template <class Scalar>
double Decomposition<Scalar>::rounding() {
  const double range = lanczos_.values().cwiseAbs().maxCoeff();
  return std::min(problem_.op->precision, kWorstRounding) *
         std::max(range, std::sqrt(range * problem_.locked_top));
}

// The error over what is allowed. A vector errs by its residual over the gap to the values left
// out, and the estimate by that times its singular value. Where there is no gap, either choice is
// as good.
template <class Scalar>
double Decomposition<Scalar>::excess(double tol) {
  if (lanczos_.exhausted()) return 0;
  const Vector& values = lanczos_.values();
  const Vector residuals = lanczos_.residuals();
  const double next = has_seen_rest() ? values[problem_.rank] : 0,
               floor = kResidualFloor * rounding();
  double error = 0;
  for (Index k = 0; k < problem_.rank; ++k) {
    if (residuals[k] <= floor) continue;
    if (!has_seen_rest()) return INFINITY;
    const double size = problem_.psd ? std::abs(values[k]) : std::sqrt(std::max(values[k], 0.0));
    // The free power step of `vectors` shrinks the error by the ratio to what is left out.
    const double left_over =
        is_polished() ? std::clamp(2 * next / values[k], kLeastLeftOver, 1.0) : 1;
    error += square(left_over * size * residuals[k] /
                    std::max(values[k] - next, kLeastGap * std::abs(values[k]) + 1e-300));
  }
  return error > 0 ? std::sqrt(error / explained()) / tol : 0;
}

// Values that the residuals cannot tell apart count as equal.
template <class Scalar>
bool Decomposition<Scalar>::may_miss_copies(double tol) {
  const Index rank = problem_.rank;
  if (width() >= rank) return false;
  const Vector& values = lanczos_.values();
  const Vector residuals = lanczos_.residuals();
  const bool finished = accurate(tol);
  const double blur = kBlur * std::max(rounding(), problem_.op->precision * values[0]);
  for (Index k = 0; k + width() < rank; ++k) {
    const double doubt = residuals.segment(k, width()).maxCoeff();
    if ((finished || doubt < blur) && values[k] - values[rank - 1] > blur &&
        values[k] - values[k + width() - 1] < kResidualsApart * doubt + blur)
      return true;
  }
  return false;
}

// A power step helps only if no value is negative, and all the wanted ones are clear of rounding.
template <class Scalar>
bool Decomposition<Scalar>::is_polished() {
  return !problem_.psd && started() &&
         lanczos_.values()[problem_.rank - 1] >
             std::max(kClearShare, kClearRoundings * problem_.op->precision) * lanczos_.values()[0];
}

template <class Scalar>
auto Decomposition<Scalar>::vectors() -> Dense {
  return is_polished() ? Math::basis_for(lanczos_.images()) : lanczos_.vectors();
}

template <class Scalar>
double Decomposition<Scalar>::share_outside(const Dense& span) {
  Dense sized = lanczos_.vectors() * values().cwiseSqrt().asDiagonal();
  Math::add_product(sized, -1, span, Math::inner(span, sized));
  return sized.norm() / std::sqrt(explained());
}

template class Decomposition<double>;
template class Decomposition<Complex>;

}  // namespace ff
