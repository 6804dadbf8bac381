#include "problems/robust/step.hpp"

#include <cmath>

namespace ff {
namespace {

using Math = Algebra<double>;

constexpr Index kSampledLines = 512;  // enough for the median level

Matrix multipliers(const Matrix& factor, const Vector& weights, const Matrix& probes) {
  Matrix all(factor.rows(), factor.cols() + probes.cols());
  all.leftCols(factor.cols()) = weights.asDiagonal() * factor;
  if (probes.cols()) all.rightCols(probes.cols()) = probes;
  return all;
}

// A pass measures no level below a share of its limit, so without limits it measures none.
void take_levels_from_energy(Matrix& sums) {
  constexpr double kLevel = Levels::kDeviations / Levels::kLimit;
  const Eigen::ArrayXd kept = tally(sums, kKept);
  const Eigen::ArrayXd deviation = (tally(sums, kEnergy).array() / kept.max(1) + 1e-200).sqrt();
  sums.col(sums.cols() - kTallies + kLogSum) = kept * (kLevel * deviation).log() / std::log(2);
}

}  // namespace

void Levels::update(const Matrix& sums, const Vector& observed, double least) {
  const auto logs = tally(sums, kLogSum);
  of_line.resize(observed.size());
  parallel_ranges(observed.size(), kVectorGrain / 8, [&](Range r) {
    const auto count = observed.segment(r.begin, r.size()).array();
    // An empty line gets 0, by a product: Eigen does not vectorise what is inside a select.
    of_line.segment(r.begin, r.size()) =
        count.min(1) * (logs.segment(r.begin, r.size()).array() / count.max(1) * std::log(2)).exp();
  });
  std::vector<double> sample;
  for (Index line = 0, step = observed.size() / kSampledLines | 1; line < observed.size();
       line += step) {
    if (observed[line] > 0) sample.push_back(of_line[line]);
  }
  worst = of_line.maxCoeff(&worst_line);
  mean = of_line.mean();
  usual = std::max(sample.empty() ? worst : quantile(sample, 0.5), 1e-100);
  norm = std::max(usual, least);
  weights = (kLag * norm / of_line.array().max(kLag * norm)).square();
}

Vector pulling_entries(const Split& split, Axis axis) {
  const auto kept = tally(split.sums(axis), kKept);
  if (split.limits.influence == Influence::kClip) return (kept + split.seen(axis)) / 2;
  return kept;
}

Stepper::Stepper(Separation& job) : least_limit(job.least_limit), job_(job) {
  job.limits = Limits::uniform(job.data.rows, job.data.cols, std::max(kFirstLimit, least_limit));
  rows.weights = Vector::Ones(job.data.rows);
  cols.weights = Vector::Ones(job.data.cols);
  balance(0);
}

void Stepper::measure(ComponentSearch* search) {
  weighted_left_ = multipliers(job_.left, rows.weights, search ? search->left_probes() : Matrix());
  weighted_right_ =
      multipliers(job_.right, cols.weights, search ? search->right_probes() : Matrix());
  job_.pass({weighted_left_, weighted_right_});
  if (search) search->absorb(job_);
  if (!job_.expects_outliers()) {
    take_levels_from_energy(job_.trimmed.rows);
    take_levels_from_energy(job_.trimmed.cols);
  }
  rows.update(job_.trimmed.rows, job_.observed.rows, least_limit / Levels::kLimit);
  cols.update(job_.trimmed.cols, job_.observed.cols, least_limit / Levels::kLimit);
  const double fitted = product_energy(job_.left, job_.right) / job_.area();
  job_.size = std::max(std::sqrt(fitted + square(job_.misfit())), fitted > 0 ? 1e-30 : 1.0);
}

void Stepper::set_limits(double lag, double tight, Influence influence) {
  if (!job_.expects_outliers()) {
    job_.limits.rows.setConstant(1e30);
    return;
  }
  const double declared = Levels::kDeviations * job_.request.noise.value_or(0) * job_.data.gain;
  const double floor = std::max({least_limit, declared, kLeastLimit * job_.exact_misfit()});
  const auto limits = [&](const Levels& side) -> Vector {
    return (side.of_line.array() > lag * side.norm)
        .select(tight * side.of_line, Levels::kLimit * side.of_line)
        .cwiseMax(floor);
  };
  job_.limits = {limits(rows), limits(cols), influence};
}

Matrix Stepper::direction(Axis axis, const Matrix& inverse_gram) const {
  const Index rank = job_.rank();
  const double length = job_.seen(other_axis(axis)).size();
  // The best step for a Marchenko-Pastur spectrum, and stable however few the entries.
  const double step = 1 / (1 + job_.unknowns() / std::max(1.0, job_.kept()));
  const Vector scale =
      step * length / pulling_entries(job_, axis).array().max(std::min<double>(3 * rank, length));
  return scale.asDiagonal() * Math::times(job_.sums(axis).leftCols(rank), inverse_gram);
}

double Stepper::descend(bool shrink_busy_columns) {
  const Index rank = job_.rank();
  if (rank == 0) return 0;
  const auto left = weighted_left_.leftCols(rank), right = weighted_right_.leftCols(rank);
  const Matrix right_inverse = Math::inverse(Math::inner(right, job_.right));
  const Matrix left_step = direction(Axis::kRows, right_inverse);
  double change = product_energy(rows.weights.cwiseSqrt().asDiagonal() * left_step, job_.right);
  Matrix right_step = direction(Axis::kColumns, Math::inverse(Math::inner(left, job_.left)));
  // The left step has already moved the estimate within the right factor's span.
  Math::add_product(right_step, -1, job_.right,
                    Math::times(right_inverse, Math::inner(right, right_step)));
  if (shrink_busy_columns) apply_ridge(right_step);
  change += product_energy(cols.weights.cwiseSqrt().asDiagonal() * right_step, job_.left);
  job_.right += right_step;
  job_.left += left_step;
  return change * job_.kept() / job_.area() / (square(2 * level()) * job_.unknowns());
}

// A column that fits far worse than most, such as a pixel where people linger, cannot measure its
// part in a faint component: least squares would fill that with the outliers.
void Stepper::apply_ridge(Matrix& right_step) const {
  const Vector doubt =
      (1 / cols.weights.array() - 1) * (2 * cols.of_line.array()).square() * job_.data.cols;
  for (Index k = 1; k < job_.rank(); ++k) {
    const Eigen::ArrayXd ridge =
        doubt / (job_.left.col(k).squaredNorm() * job_.right.col(k).squaredNorm());
    right_step.col(k) =
        (right_step.col(k).array() - ridge * job_.right.col(k).array()) / (1 + ridge);
  }
}

double Stepper::noise_edge() const {
  return 2 * level() * (std::sqrt(job_.data.rows) + std::sqrt(job_.data.cols)) /
         std::sqrt(std::max(1.0, job_.kept()));
}

void Stepper::balance(double floor) {
  if (job_.rank() == 0) return;
  const Matrix left_root = Math::root(Math::inner(job_.left, job_.left));
  const Matrix right_root = Math::root(Math::inner(job_.right, job_.right));
  constexpr double kLostInRounding = 1e-13;  // of the largest component
  const auto svd = Math::svd(Math::inner(left_root, right_root));
  const Index kept = (svd.values.array() > std::max(floor * std::sqrt(job_.area()),
                                                    kLostInRounding * svd.values[0] + 1e-60))
                         .count();
  const Vector scale = svd.values.head(kept).cwiseSqrt().cwiseInverse();
  job_.left = Math::times(job_.left,
                          Math::times(right_root, svd.right.leftCols(kept)) * scale.asDiagonal());
  job_.right =
      Math::times(job_.right, Math::times(left_root, svd.left.leftCols(kept)) * scale.asDiagonal());
}

}  // namespace ff
