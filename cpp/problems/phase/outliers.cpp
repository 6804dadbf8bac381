#include "problems/phase/outliers.hpp"

#include <cmath>

#include "problems/phase/speckle.hpp"

namespace ff {
namespace {

constexpr double kBlurred = 0.2;  // a level of misfit at which no outlier stands out
constexpr double kRejection = 8;  // usual misfits; 5.4 standard deviations of normal noise
// Normal noise exceeds 5.2 usual misfits in one row of 2000; ten times that share is suspicious.
constexpr double kSuspicion = 5.2;
constexpr double kSuspiciousShare = 0.005;
constexpr Index kSample = 512;
// The dimmest and brightest fifth of the rows show how noise depends on the signal: it does if
// their misfits are this many times the usual. Where it seems not to, bright rows still get some
// room.
constexpr double kEndShare = 0.2;
constexpr double kDimExcess = 1.5;
constexpr double kBrightExcess = 1.6;
constexpr double kBrightQuantile = 0.3;  // low, as outliers gather among the bright
constexpr double kLeastBrightSlope = 0.3;
constexpr double kFewPhotons = 0.6;  // a share of the rows that are lit
constexpr Index kFewestTies = 3;     // Two values may tie by symmetry.
constexpr double kMostFitted = 0.9;  // keeps a quantile clear of the largest misfits
constexpr double kExactLevel = 3;    // times the goal: below that, misfits are all alike
// Geman-McClure widths in usual misfits: narrow while the fit is blurred, and then efficient.
constexpr double kNarrowWidth = 1.5;
constexpr double kWidth = 3;

double root_of(const double* balance, Index i) { return balance ? std::sqrt(balance[i]) : 1; }

}  // namespace

void set_aside_bright(const Model& model, Signal& signal) {
  if (!signal.weight.empty()) signal.set_weight(signal.observed.copy());
  const std::vector<Index> rows = dominant_rows(model, signal);
  if (rows.empty()) return;
  Buffer<double> weights =
      signal.observed.empty() ? Buffer<double>(signal.rows, 1) : signal.observed.copy();
  for (const Index i : rows) weights[i] = 0;
  signal.set_weight(std::move(weights));
}

void find_ceiling(Signal& signal) {
  const auto b = Vector::Map(signal.amplitude.data(), signal.rows).array();
  const double top = b.maxCoeff();
  const Index ties = (b == top).count();
  if (ties < kFewestTies || ties > signal.observed_count / 2) return;
  const double next = (b < top).select(b, 0).maxCoeff();
  if (ties > 2 * (b == next).count() + 2) signal.ceiling = top;
}

MisfitScale::MisfitScale(const Model& model, const Signal& signal)
    : signal_(signal), balance_(signal.geometry->balance_if_uneven()) {
  std::vector<double> misfits, raw_misfits, fitted, lit;
  for (Index i = 0, step = sampling_step(signal.rows, kSample); i < signal.rows; i += step) {
    if (!signal.is_observed(i)) continue;
    raw_misfits.push_back(std::abs(signal.fitted[i] - signal.amplitude[i]));
    misfits.push_back(raw_misfits.back() * root_of(balance_, i));
    fitted.push_back(signal.fitted[i] * root_of(balance_, i));
    if (signal.amplitude[i] > 0) lit.push_back(signal.amplitude[i] * root_of(balance_, i));
  }
  usual_ = INFINITY;
  if (lit.empty()) return;

  std::vector<double> sorted = fitted, dim, bright;
  brightness_ = std::max(quantile(sorted, 0.5), 1e-100);
  const double dim_limit = quantile(sorted, kEndShare);
  const double bright_limit = quantile(sorted, 1 - kEndShare);
  for (size_t k = 0; k < fitted.size(); ++k) {
    if (fitted[k] <= dim_limit) dim.push_back(misfits[k]);
    if (fitted[k] >= bright_limit) bright.push_back(misfits[k]);
  }
  if (dim.empty() || bright.empty()) return;
  dim_side_ = quantile(dim, 0.5) > kDimExcess * quantile(misfits, 0.5);
  const bool bright_side =
      quantile(bright, kBrightQuantile) > kBrightExcess * quantile(misfits, kBrightQuantile);
  bright_slope_ = (bright_side ? 1 : kLeastBrightSlope) / brightness_;

  // A fit can pass through as many rows as it has unknowns, so look at the middle of the others.
  const double middle =
      0.5 + 0.5 * std::min(kMostFitted, signal.census(model).unknowns / signal.observed_count);
  usual_ =
      std::max(quantile(misfits, middle), kExactLevel * signal.goal(model).residual * brightness_);
  // With few photons most counts are zero, and a count of one is no outlier.
  if (lit.size() < kFewPhotons * misfits.size())
    usual_ = std::max(usual_, 0.5 * quantile(lit, 0.5));
  if (balance_) unbalanced_ = quantile(raw_misfits, middle);
}

double MisfitScale::excess(Index i) const {
  if (!signal_.is_observed(i)) return 0;
  if (signal_.amplitude[i] >= signal_.ceiling) return INFINITY;
  const double root = root_of(balance_, i), a = signal_.fitted[i] * root,
               b = signal_.amplitude[i] * root;
  double widening = std::max(1.0, a * bright_slope_);
  if (dim_side_) widening = std::max(widening, 2 * brightness_ / (a + b + 1e-100));
  return std::abs(a - b) / std::max(usual_ * widening, unbalanced_ * root);
}

bool MisfitScale::suspicious() const {
  // Very many outliers can blur a fit so much that none stands out.
  if (signal_.ceiling < INFINITY || level() > kBlurred) return true;
  const double fewest = std::max(2.0, kSuspiciousShare * signal_.observed_count);
  const double floor = kSuspicion * (balance_ ? unbalanced_ : usual_);
  return parallel_sum(signal_.rows, kVectorGrain, [&](Range range) {
           double count = 0;
           for (Index i = range.begin; i < range.end; ++i) {
             if (std::abs(signal_.fitted[i] - signal_.amplitude[i]) <= floor) continue;
             // A gross one that has already been set aside does no harm.
             const double size = excess(i);
             count += signal_.weight_of(i) * (size > kRejection ? fewest : size > kSuspicion);
           }
           return count;
         }) >= fewest;
}

Buffer<double> MisfitScale::soft_weights() const {
  Buffer<double> weights(signal_.rows);
  const double width = level() > kBlurred / 2 ? kNarrowWidth : kWidth;
  parallel_ranges(signal_.rows, kVectorGrain / 4, [&](Range range) {
    for (Index i = range.begin; i < range.end; ++i) {
      weights[i] = signal_.is_observed(i) ? 1 / square(1 + square(excess(i) / width)) : 0;
    }
  });
  return weights;
}

Buffer<double> MisfitScale::hard_weights(double leniency) const {
  Buffer<double> weights = signal_.observed.copy();
  const double floor = kRejection * (balance_ ? unbalanced_ : usual_);
  for (Index i = 0; i < signal_.rows; ++i) {
    const double b = signal_.amplitude[i], misfit = std::abs(signal_.fitted[i] - b);
    if (b < signal_.ceiling &&
        (misfit <= floor || misfit <= leniency * b || excess(i) <= kRejection))
      continue;
    if (weights.empty()) weights = Buffer<double>(signal_.rows, 1);
    weights[i] = 0;
  }
  return weights;
}

}  // namespace ff
