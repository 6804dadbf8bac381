#include "problems/completion/noise_levels.hpp"

#include <cmath>

namespace ff {
namespace {

using Array = Eigen::ArrayXd;

// Below this many degrees of freedom, the log of a chi-square is far from normal.
constexpr double kLeastFreedom = 3;
// No line counts for more than one of this precision when the spread is measured.
constexpr double kMostTrust = 10;
// A spread must exceed that of chance by this factor, so that even noise stays even.
constexpr double kChanceMargin = 1.3;
// The range of the log weights, within which the normal equations keep half their digits.
constexpr double kLeastLogWeight = -14;
constexpr double kMostLogWeight = 9;

// Unbiased estimates of the log variances, and their precisions.
struct Estimates {
  Array logs;
  Array trust;

  explicit Estimates(const ChiSquares& lines) {
    const Array freedom = lines.freedom.array().max(kLeastFreedom);
    logs = (lines.sums.array() / freedom).max(1e-8).log() + 1 / freedom;
    trust = (lines.freedom.array() >= kLeastFreedom).select((freedom - 1) / 2, 0);
  }

  // The share of its own estimate that each line keeps.
  Array kept(double spread) const { return spread * trust / (1 + spread * trust); }
};

}  // namespace

NoiseLevels NoiseLevels::among(const ChiSquares& lines) {
  const Estimates own(lines);
  if ((own.trust > 0).count() < 2) return {};
  const Array shares = own.trust / (own.trust + kMostTrust);
  const double mean = (shares * own.logs).sum() / shares.sum();
  const double found = (shares * (own.logs - mean).square()).sum();
  const double chance = (own.trust > 0).select(1 / (own.trust + kMostTrust), 0).sum();
  return {mean, std::max(0.0, found - kChanceMargin * chance) / shares.sum()};
}

Vector NoiseLevels::weights(const ChiSquares& lines) const {
  const Estimates own(lines);
  return (own.kept(spread) * (mean - own.logs)).min(kMostLogWeight).max(kLeastLogWeight).exp();
}

Vector NoiseLevels::variances(const ChiSquares& lines) const {
  const Estimates own(lines);
  const Array kept = own.kept(spread);
  return (mean + kept * (own.logs - mean) + (1 - kept) * spread / 2).exp();
}

}  // namespace ff
