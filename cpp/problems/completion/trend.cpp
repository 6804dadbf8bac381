// The slope of white coordinate a on feature f has the prior variance breadth[a] * relevance[f].
// Both are set by the evidence (MacKay, "Bayesian interpolation", Neural Computation 4, 1992).
//
// With its own unknowns integrated out, a line observes its prior mean with a precision equal to
// its reliability. Regressing on that basis takes a few steps, where regressing the posterior means
// takes about 1 / reliability. The Hessian of coordinate a is taken as a multiple of one Gram
// matrix; the gradient is exact.
#include "problems/completion/trend.hpp"

#include <cmath>

#include "linalg/algebra.hpp"
#include "runtime/team.hpp"

namespace ff {
namespace {

using Math = Algebra<double>;

// A feature whose spread is below this share of its largest value varies only by rounding.
constexpr double kLeastSpread = 1e-13;
// Of MacKay's iteration for a breadth. It is slow only on its way to zero.
constexpr int kBreadthSteps = 30;
// The degrees of freedom of the relevances' inverse gamma prior, which makes each slope Cauchy.
constexpr double kRelevanceFreedom = 1;
// An eigenvalue of the Gram matrix below this share of the largest is rounding.
constexpr double kLeastCurvature = 1e-12;

// Column f of the features, or past those the flags of their gaps.
Eigen::ArrayXd column_of(const Matrix& raw, Index f) {
  if (f < raw.cols()) return raw.col(f);
  return raw.col(f - raw.cols()).array().isNaN().cast<double>();
}

// The posterior variances of independent slopes, whose log likelihoods are
// score b - curvature b^2 / 2, under the common prior variance that makes the scores most likely.
struct Shrinkage {
  double breadth = 0;
  Eigen::ArrayXd variances;

  Shrinkage(const Eigen::ArrayXd& scores, const Eigen::ArrayXd& curvatures) {
    breadth = scores.square().sum() / std::max(curvatures.square().sum(), 1e-300);
    for (int step = 0; step < kBreadthSteps; ++step) {
      variances = breadth / (1 + breadth * curvatures);
      const double freedom = (variances * curvatures).sum();
      if (!(freedom > 1e-100)) break;
      breadth = (variances * scores).square().sum() / freedom;
    }
    variances = breadth / (1 + breadth * curvatures);
  }
};

}  // namespace

std::optional<Trend> Trend::of(const Matrix& raw, const Vector& counts, Index size) {
  Trend trend;
  trend.centre = trend.scale = Vector::Zero(2 * raw.cols());
  for (Index f = 0; f < 2 * raw.cols(); ++f) {
    const Eigen::ArrayXd column = column_of(raw, f);
    const Eigen::ArrayX<bool> is_known = counts.array() > 0 && !column.isNaN();
    const double peak = is_known.select(column.abs(), 0).maxCoeff();
    if (peak == 0) continue;
    const double known = is_known.count();
    const double mean = is_known.select(column / peak, 0).sum() / known;
    const double spread =
        std::sqrt(is_known.select(column / peak - mean, 0).square().sum() / known);
    trend.centre[f] = mean * peak;
    if (spread > kLeastSpread) trend.scale[f] = spread * peak;
    checkpoint();
  }
  if (!trend.scale.any()) return std::nullopt;
  auto design = std::make_shared<Design>();
  design->z = trend.standardized(raw);
  const Matrix used = counts.cwiseMin(1).asDiagonal() * design->z;
  design->covariance = Math::inner(used, used) / counts.cwiseMin(1).sum();
  for (Index f = 0; f < raw.cols(); ++f) {
    for (Index line = 0; line < raw.rows(); ++line) {
      if (std::isnan(raw(line, f))) design->gaps.emplace_back(line, f);
    }
  }
  trend.design_ = std::move(design);
  trend.clear(size);
  return trend;
}

Matrix Trend::standardized(const Matrix& raw) const {
  Matrix design(raw.rows(), (scale.array() > 0).count());
  for (Index f = 0, used = 0; f < scale.size(); ++f) {
    if (scale[f] == 0) continue;
    const Eigen::ArrayXd column = column_of(raw, f);
    // Far beyond any value that a slope could be trusted at, and safe to square.
    const auto z = (column / scale[f] - centre[f] / scale[f]).max(-1e12).min(1e12);
    design.col(used++) = column.isNaN().select(0, z);
  }
  return design;
}

void Trend::clear(Index size) {
  const Index width = design_->z.cols();
  slopes.setZero(size, width);
  doubt.setZero(size, size);
  leverage_root.setZero(width, width);
  relevance_.setOnes(width);
  follow_slopes();
}

void Trend::draw_slopes(Index first, Index count, double variance, Random& random) {
  for (auto column : slopes.colwise()) {
    random.fill_normal(&column[first], count, std::sqrt(variance / slopes.cols()));
  }
  gram_.resize(0, 0);  // The lines' reliabilities are about to change.
  follow_slopes();
}

void Trend::follow_slopes() {
  const Matrix by_feature = slopes.transpose();
  shifts = Math::times(design_->z, by_feature).transpose();
  explained = Math::times(slopes, Math::times(design_->covariance, by_feature));
  importance.setZero(scale.size() / 2);
  for (Index f = 0, used = 0; f < importance.size(); ++f) {
    if (scale[f] > 0) importance[f] = slopes.col(used++).squaredNorm();
  }
  importance /= std::max(importance.sum(), 1e-300);
  unknown.setZero(shifts.cols());
  for (const auto& [line, feature] : design_->gaps) unknown[line] += importance[feature];
}

int Trend::tier_of(Index line) const {
  if (unknown[line] <= 0) return 0;
  return std::clamp<int>(kTiers - 1 + std::lround(std::log2(unknown[line])), 0, kTiers - 1);
}

Matrix Trend::widened(const Matrix& prior_covariance, int tier) const {
  if (tier == 0) return prior_covariance;
  return prior_covariance + std::ldexp(1.0, tier + 1 - kTiers) * explained;
}

void Trend::transform(const Matrix& map) {
  slopes = Math::times(map, slopes);
  shifts = Math::times(map, shifts);
  for (Matrix* each : {&doubt, &explained}) {
    *each = Math::times(Math::times(map, *each), Matrix(map.transpose()));
  }
}

Matrix Trend::learn(const Surprises& lines) {
  const Matrix& design = design_->z;
  const Index width = design.cols();
  const Index size = slopes.rows();
  if (gram_.size() == 0) {
    weights_ = lines.reliability.rowwise().mean();
    const Matrix weighted = weights_.cwiseSqrt().asDiagonal() * design;
    gram_ = Math::inner(weighted, weighted);
  }
  const Vector multiples = lines.reliability.colwise().sum() / weights_.sum();
  const Matrix old = Math::times(lines.to_white, slopes).transpose();
  const Matrix scores =
      Math::inner(design, lines.pulls) + Math::times(gram_, old) * multiples.asDiagonal();

  // In this basis the slopes are independent, before and after the data.
  const Vector roots = relevance_.cwiseSqrt();
  const auto spectrum = Math::hermitian_eigen(roots.asDiagonal() * gram_ * roots.asDiagonal());
  const Matrix basis = roots.asDiagonal() * spectrum.vectors;
  const Vector is_seen =
      (spectrum.values.array() > kLeastCurvature * spectrum.values[0]).cast<double>();
  const Vector curvatures = spectrum.values.cwiseProduct(is_seen);
  const Matrix turned = is_seen.asDiagonal() * Math::inner(basis, scores);
  Matrix variances(width, size);
  Vector breadths(size);
  for (Index a = 0; a < size; ++a) {
    const Shrinkage shrinkage(turned.col(a), multiples[a] * curvatures);
    variances.col(a) = shrinkage.variances;
    breadths[a] = shrinkage.breadth;
  }
  const Matrix best = Math::times(basis, Matrix(variances.cwiseProduct(turned)));

  // The step is cut where the lines curve more along it than the Gram matrix says.
  Matrix step = best - old;
  const Matrix moves = Math::times(design, step);
  for (Index a = 0; a < size; ++a) {
    const double assumed = multiples[a] * moves.col(a).cwiseAbs2().dot(weights_);
    const double actual = moves.col(a).cwiseAbs2().dot(lines.reliability.col(a));
    if (actual > assumed) step.col(a) *= assumed / actual;
  }
  slopes = Math::times(lines.from_white, Matrix((old + step).transpose()));
  follow_slopes();

  // The effective number of parameters in each slope.
  const Matrix freedom = curvatures.asDiagonal() * variances * multiples.asDiagonal();
  const Vector by_feature =
      Math::times(Matrix(spectrum.vectors.cwiseAbs2()), Matrix(freedom.rowwise().sum()));
  const Vector sizes = best.cwiseAbs2().lazyProduct(breadths.cwiseMax(1e-100).cwiseInverse());
  relevance_ = (sizes.array() + kRelevanceFreedom) / (by_feature.array() + kRelevanceFreedom);

  // The variances are kept as one profile over the basis, times a number for each coordinate.
  const auto from_white = [&](const Vector& diagonal) {
    return Math::times(Matrix(lines.from_white * diagonal.asDiagonal()),
                       Matrix(lines.from_white.transpose()));
  };
  const Vector profile = variances.lazyProduct(multiples);
  leverage_root = basis * profile.cwiseSqrt().asDiagonal();
  doubt = from_white(variances.transpose().lazyProduct(curvatures) /
                     std::max(profile.dot(curvatures), 1e-300));
  const Vector usual = lines.reliability.cwiseAbs2().colwise().sum().cwiseQuotient(
      lines.reliability.colwise().sum());
  return from_white(usual.cwiseProduct(freedom.colwise().sum().transpose()));
}

void Trend::finish(const Matrix& raw) {
  design_.reset();
  apply_to(raw);
}

void Trend::apply_to(const Matrix& raw) {
  const Matrix design = standardized(raw);
  shifts = Math::times(design, Matrix(slopes.transpose())).transpose();
  leverage = Math::times(design, leverage_root).rowwise().squaredNorm();
  unknown.setZero(raw.rows());
  for (Index f = 0; f < raw.cols(); ++f) {
    unknown += importance[f] * column_of(raw, raw.cols() + f).matrix();
  }
}

}  // namespace ff
