// The prior that the lines of a side share, or with a trend one for each tier of them.
#include <cmath>

#include "linalg/algebra.hpp"
#include "problems/completion/side.hpp"

namespace ff {
namespace {

using Math = Algebra<double>;

// Features that fix the lines exactly leave this share of their scatter in the prior, so that it
// can still be inverted.
constexpr double kLeastUnexplained = 1e-8;
// Less is the rounding of a posterior variance.
constexpr double kLeastReliability = 1e-9;

// Unknowns may differ in size by many orders, so this inverts the correlations rather than the
// covariances. Rounding can leave a variance of zero slightly negative.
Matrix precision_of(const Matrix& covariance, const Vector& mean) {
  const Vector sizes =
      (covariance.diagonal().array().abs() + 1e-26 * mean.array().square() + 1e-60).rsqrt();
  Matrix correlation = sizes.asDiagonal() * covariance * sizes.asDiagonal();
  correlation.diagonal().setOnes();
  return sizes.asDiagonal() * Math::inverse(correlation, 1e-9) * sizes.asDiagonal();
}

// Twice the expected negative log prior of a line with that second moment, up to a constant.
double expected_cost(const Matrix& moment, const Matrix& precision) {
  const double log_precision = 2 * Math::root(precision).diagonal().array().abs().log().sum();
  return moment.cwiseProduct(precision).sum() - moment.rows() - log_precision;
}

// Row a of the result, times a packed covariance, is the variance along column a of `axes`.
Matrix variance_readers(const Matrix& axes) {
  Matrix readers(axes.cols(), triangle(axes.rows()));
  for (Index a = 0; a < axes.cols(); ++a) {
    Matrix outer = 2 * axes.col(a).lazyProduct(axes.col(a).transpose());
    outer.diagonal() /= 2;
    readers.row(a) = pack_symmetric(outer);
  }
  return readers;
}

// In the white coordinates that also make the mean posterior covariance diagonal. Lines that keep
// no covariances of their own count as known.
Surprises surprises_of(const Side& side, const Lines& lines) {
  const Matrix root = Math::root(side.prior_precision);
  const Matrix spread = Math::inner(root, Math::times(side.mean_covariance, root));
  const Matrix axes = Math::times(root, Math::hermitian_eigen(spread).vectors);
  const Matrix from_white = Math::times(pseudo_inverse(side.prior_precision), axes);

  // With the prior precision P and the posterior covariance C, the reliability is P - P C P.
  const bool has_covariances = side.covariances.cols() == side.count();
  Matrix reliability = Matrix::Ones(axes.cols(), side.count());
  if (has_covariances) reliability -= Math::times(variance_readers(axes), side.covariances);
  for (const Tier& tier : side.tiers) {
    const Matrix own_axes = Math::times(tier.precision, from_white);
    Matrix own =
        own_axes.cwiseProduct(from_white).colwise().sum().transpose().replicate(1, tier.size());
    if (has_covariances) {
      own -= Math::times(variance_readers(own_axes),
                         Matrix(side.covariances(Eigen::placeholders::all, tier.lines)));
    }
    reliability(Eigen::placeholders::all, tier.lines) = own;
  }
  const Vector is_used = lines.counts().cwiseMin(1);
  const Matrix pulls = side.times_precision(side.residuals());
  return {.pulls =
              is_used.asDiagonal() * Math::times(Matrix(from_white.transpose()), pulls).transpose(),
          .reliability = is_used.asDiagonal() * reliability.cwiseMax(kLeastReliability).transpose(),
          .to_white = axes.transpose(),
          .from_white = from_white};
}

}  // namespace

void Side::refresh_precision() {
  prior_precision = precision_of(prior_covariance, prior_mean);
  tiers.clear();
  if (!trend) return;
  std::vector<Tier> all(Trend::kTiers);
  for (Index line = 0; line < count(); ++line) {
    if (const int tier = trend->tier_of(line); tier > 0) all[tier].lines.push_back(line);
  }
  for (int tier = 1; tier < Trend::kTiers; ++tier) {
    if (all[tier].lines.empty()) continue;
    all[tier].precision = precision_of(trend->widened(prior_covariance, tier), prior_mean);
    tiers.push_back(std::move(all[tier]));
  }
}

Matrix Side::residuals() const {
  Matrix result = means.colwise() - prior_mean;
  if (trend) result -= trend->shifts;
  return result;
}

Matrix Side::times_precision(const Matrix& vectors) const {
  Matrix result = Math::times(prior_precision, vectors);
  for (const Tier& tier : tiers) {
    result(Eigen::placeholders::all, tier.lines) =
        Math::times(tier.precision, Matrix(vectors(Eigen::placeholders::all, tier.lines)));
  }
  return result;
}

void Side::take_residuals(const Lines& lines) {
  const Index size = means.rows();
  const Vector is_used = lines.counts().cwiseMin(1);
  const Matrix all = is_used.asDiagonal() * residuals().transpose();
  informed = {is_used.sum(), all.colwise().sum(),
              Math::inner(all, all) + is_used.sum() * mean_covariance};
  for (Tier& tier : tiers) {
    const Matrix own = all(tier.lines, Eigen::placeholders::all);
    const Vector own_used = is_used(tier.lines);
    tier.sums = {own_used.sum(), own.colwise().sum(), Math::inner(own, own)};
    if (covariances.cols() == count()) {
      const Vector total = covariances(Eigen::placeholders::all, tier.lines).lazyProduct(own_used);
      tier.sums.second += unpack_symmetric(total.data(), size);
    }
    informed.count -= tier.sums.count;
    informed.first -= tier.sums.first;
    informed.second -= tier.sums.second;
  }
}

void Side::learn_prior(const Lines& lines) {
  if (!trend || means.rows() == 0) {
    prior_mean = mean;
    prior_covariance = scatter + mean_covariance;
    return;
  }
  // Of a tier's residuals, a part comes from the features that it lacks.
  ResidualSums own = informed;
  for (const Tier& tier : tiers) {
    const Matrix share = Math::times(prior_covariance, tier.precision);
    own.count += tier.sums.count;
    own.first += Math::times(share, tier.sums.first);
    own.second += Math::times(Math::times(share, tier.sums.second), Matrix(share.transpose())) +
                  tier.sums.count * (prior_covariance - Math::times(share, prior_covariance));
  }
  // A Newton step would magnify any error in the means.
  if (is_at_optimum) own.second += trend->learn(surprises_of(*this, lines));
  const Vector drift = own.first / own.count;
  prior_mean += drift;
  prior_covariance = (own.second + own.second.transpose()) / (2 * own.count) -
                     drift.lazyProduct(drift.transpose());
  prior_covariance.diagonal() += kLeastUnexplained * scatter.diagonal();
}

double Side::divergence(const Lines& lines) const {
  double used = 0;
  double log_volume = 0;
  for (Index line = 0; line < count(); ++line) {
    if (lines.entries_of(line) == 0) continue;
    ++used;
    log_volume += scores(kLogVolume, line);
  }
  if (!trend) {
    const Vector shift = mean - prior_mean;
    const Matrix moment = scatter + mean_covariance + shift.lazyProduct(shift.transpose());
    return (used * expected_cost(moment, prior_precision) - log_volume) / 2;
  }
  const auto cost_of = [](const ResidualSums& sums, const Matrix& precision) {
    return sums.count * expected_cost(sums.second / std::max(1.0, sums.count), precision);
  };
  double cost = cost_of(informed, prior_precision);
  for (const Tier& tier : tiers) cost += cost_of(tier.sums, tier.precision);
  return (cost - log_volume) / 2;
}

}  // namespace ff
