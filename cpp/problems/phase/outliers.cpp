#include "problems/phase/outliers.hpp"

#include <cmath>

namespace ff {
namespace {

constexpr double kBlurred = 0.2;  // a level of misfit
constexpr double kRejection = 8;  // usual misfits; 5.4 standard deviations of normal noise
constexpr double kSuspicion = 5.2, kSuspiciousShare = 0.005;

double root_of(const double* balance, Index i) { return balance ? std::sqrt(balance[i]) : 1; }

}  // namespace

std::vector<Index> dominant_rows(const Model& model, const Geometry& geometry,
                                 const Signal& signal) {
  const double* balance = geometry.balance_if_uneven();
  const auto power = [&](Index i) {
    return signal.weight_of(i) * (balance ? balance[i] : 1) * square(signal.amplitude[i]);
  };
  std::vector<double> sample;
  for (Index i = 0, step = sampling_step(signal.rows, 128); i < signal.rows; i += step) {
    if (power(i) > 0) sample.push_back(power(i));
  }
  if (sample.empty()) return {};
  const double limit = (model.width() == 1 ? 24 : 10) * quantile(sample, 0.5);
  const Eigen::Array2d energy = parallel_sum(signal.rows, kVectorGrain, [&](Range range) {
    double all = 0, bright = 0;
#pragma omp simd reduction(+ : all, bright)
    for (Index i = range.begin; i < range.end; ++i) {
      const double value = power(i);
      all += value;
      bright += value > limit ? value : 0;
    }
    return Eigen::Array2d(all, bright);
  });
  std::vector<Index> rows;
  for (Index i = 0; energy[1] > 0.15 * energy[0] && i < signal.rows; ++i) {
    if (power(i) > limit) rows.push_back(i);
  }
  return rows;
}

void set_aside_bright(const Model& model, const Geometry& geometry, Signal& signal) {
  if (!signal.weight.empty()) signal.set_weight(signal.observed.copy());
  const std::vector<Index> rows = dominant_rows(model, geometry, signal);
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
  if (ties < 3 || ties > signal.observed_count / 2) return;
  const double next = (b < top).select(b, 0).maxCoeff();
  if (ties > 2 * (b == next).count() + 2) signal.ceiling = top;
}

double flatness(const Geometry& geometry, const Signal& signal, const double* amplitude) {
  double count = 0, sum = 0, energy = 0;
  for (Index i = 0, step = sampling_step(signal.rows, 2048); i < signal.rows; i += step) {
    const double weight = signal.weight_of(i),
                 value = amplitude[i] * root_of(geometry.balance_if_uneven(), i);
    count += weight, sum += weight * value, energy += weight * value * value;
  }
  return energy > 0 ? sum * sum / (count * energy) : 0;
}

MisfitScale::MisfitScale(const Model& model, const Geometry& geometry, const Signal& signal)
    : signal_(signal), balance_(geometry.balance_if_uneven()) {
  std::vector<double> misfits, raw_misfits, fitted, lit;
  for (Index i = 0, step = sampling_step(signal.rows, 512); i < signal.rows; i += step) {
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
  const double dim_limit = quantile(sorted, 0.2), bright_limit = quantile(sorted, 0.8);
  for (size_t k = 0; k < fitted.size(); ++k) {
    if (fitted[k] <= dim_limit) dim.push_back(misfits[k]);
    if (fitted[k] >= bright_limit) bright.push_back(misfits[k]);
  }
  if (dim.empty() || bright.empty()) return;
  dim_side_ = quantile(dim, 0.5) > 1.5 * quantile(misfits, 0.5);
  bright_slope_ = (quantile(bright, 0.3) > 1.6 * quantile(misfits, 0.3) ? 1 : 0.3) / brightness_;

  // A fit can pass through as many rows as it has unknowns, so look at the middle of the others.
  const double middle =
      0.5 + 0.5 * std::min(0.9, signal.census(model).unknowns / signal.observed_count);
  usual_ = std::max(quantile(misfits, middle), 3 * signal.goal(model).residual * brightness_);
  // With few photons most counts are zero, and a count of one is no outlier.
  if (lit.size() < 0.6 * misfits.size()) usual_ = std::max(usual_, 0.5 * quantile(lit, 0.5));
  if (balance_) unbalanced_ = quantile(raw_misfits, middle);
}

double MisfitScale::excess(Index i) const {
  if (!signal_.is_observed(i)) return 0;
  if (signal_.amplitude[i] >= signal_.ceiling) return 1e3;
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
  const double width = level() > kBlurred / 2 ? 1.5 : 3;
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
