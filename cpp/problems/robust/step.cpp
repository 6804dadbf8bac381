#include "problems/robust/step.hpp"

#include <cmath>

namespace ff {
namespace {

using Math = Algebra<double>;

constexpr double kLimit = 7;  // in levels: 3.7 standard deviations

Matrix multipliers(const Matrix& factor, const Vector& weights, const Matrix& probes) {
  Matrix all(factor.rows(), factor.cols() + probes.cols());
  all.leftCols(factor.cols()) = weights.asDiagonal() * factor;
  if (probes.cols()) all.rightCols(probes.cols()) = probes;
  return all;
}

// |a b^T|^2
double product_energy(const Matrix& a, const Matrix& b) {
  return Math::inner(a, a).cwiseProduct(Math::inner(b, b)).sum();
}

}  // namespace

void Levels::update(const Matrix& sums, const Vector& observed) {
  const auto logs = Separation::tally(sums, kLogSum);
  of_line.resize(observed.size());
  parallel_ranges(observed.size(), kVectorGrain / 8, [&](Range r) {
    const auto count = observed.segment(r.begin, r.size()).array();
    // An empty line gets 0, by a product: Eigen does not vectorise what is inside a select.
    of_line.segment(r.begin, r.size()) =
        count.min(1) * (logs.segment(r.begin, r.size()).array() / count.max(1) * std::log(2)).exp();
  });
  std::vector<double> sample;
  for (Index line = 0, step = observed.size() / 512 | 1; line < observed.size(); line += step) {
    if (observed[line] > 0) sample.push_back(of_line[line]);
  }
  worst = of_line.maxCoeff(&worst_line);
  mean = of_line.mean();
  usual = std::max(sample.empty() ? worst : quantile(sample, 0.5), 1e-100);
  weights = (kLag * usual / of_line.array().max(kLag * usual)).square();
}

Stepper::Stepper(Separation& job) : job_(job) {
  job.limits = {Vector::Constant(job.data.rows, 10), Vector::Zero(job.data.cols)};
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
  rows.update(job_.trimmed.rows, job_.observed.rows);
  cols.update(job_.trimmed.cols, job_.observed.cols);
  const double fitted = product_energy(job_.left, job_.right) / job_.area();
  job_.size = std::max(std::sqrt(fitted + square(job_.misfit())), fitted > 0 ? 1e-30 : 1.0);
}

void Stepper::set_limits(double lag, double tight, bool clip) {
  if (job_.request.outlier_fraction == 0.0) return void(job_.limits.rows.setConstant(1e30));
  const double floor =
      std::max(3.7 * job_.request.noise.value_or(0) * job_.data.gain, 3 * job_.exact_misfit());
  const auto limits = [&](const Levels& side) -> Vector {
    return (side.of_line.array() > lag * side.usual)
        .select(tight * side.of_line, kLimit * side.of_line)
        .cwiseMax(floor);
  };
  job_.limits = {limits(rows), limits(cols), clip};
}

Matrix Stepper::direction(const Matrix& sums, const Vector& observed, const Matrix& inverse_gram,
                          double length) const {
  const Index rank = job_.rank();
  // The best step for a Marchenko-Pastur spectrum, and stable however few the entries.
  const double step = 1 / (1 + job_.unknowns() / std::max(1.0, job_.kept()));
  // A clipped entry pulls about half as hard as it would in reweighted least squares.
  Vector kept = Separation::tally(sums, kKept);
  if (job_.limits.clip) kept = (kept + observed) / 2;
  const Vector scale = step * length / kept.array().max(std::min<double>(3 * rank, length));
  return scale.asDiagonal() * Math::times(sums.leftCols(rank), inverse_gram);
}

double Stepper::descend(bool shrink_busy_columns) {
  const Index rank = job_.rank();
  if (rank == 0) return 0;
  const auto left = weighted_left_.leftCols(rank), right = weighted_right_.leftCols(rank);
  const Matrix right_inverse = Math::inverse(Math::inner(right, job_.right));
  const Matrix left_step =
      direction(job_.trimmed.rows, job_.observed.rows, right_inverse, job_.data.cols);
  double change = product_energy(rows.weights.cwiseSqrt().asDiagonal() * left_step, job_.right);
  Matrix right_step = direction(job_.trimmed.cols, job_.observed.cols,
                                Math::inverse(Math::inner(left, job_.left)), job_.data.rows);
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
  const auto svd = Math::svd(Math::inner(left_root, right_root));
  const Index kept =
      (svd.values.array() > std::max(floor * std::sqrt(job_.area()), 1e-13 * svd.values[0] + 1e-60))
          .count();
  const Vector scale = svd.values.head(kept).cwiseSqrt().cwiseInverse();
  job_.left = Math::times(job_.left,
                          Math::times(right_root, svd.right.leftCols(kept)) * scale.asDiagonal());
  job_.right =
      Math::times(job_.right, Math::times(left_root, svd.left.leftCols(kept)) * scale.asDiagonal());
}

}  // namespace ff
