#include "problems/robust/cells.hpp"

#include <Eigen/Cholesky>
#include <cmath>

namespace ff {
namespace {

// In standard deviations: a cell that is looked into, and one that is an outlier, which normal
// noise makes of one cell in 2,000.
constexpr double kSuspect = 3, kCutoff = 3.5;

// Of the t distribution. On six real tables, 30 repaired slightly better than 8 or 20.
constexpr double kFreedom = 30;

}  // namespace

double CellScreen::spread() const {
  return (kFreedom + distance_) / (kFreedom + precision_.rows() - std::ssize(unknown_));
}

// Marginalises one cell, by a step of Cholesky's factorisation of the precision.
void CellScreen::remove(Index cell) {
  const Index done = std::ssize(unknown_);
  const double root = std::sqrt(diagonal_[cell]);
  auto column = downdates_.col(done);
  column = precision_.col(cell);
  for (Index k = 0; k < done; ++k) column -= downdates_(cell, k) * downdates_.col(k);
  column /= root;
  pull_ -= (pull_[cell] / root) * column;
  diagonal_ -= column.cwiseAbs2();
  diagonal_[cell] = INFINITY;
  unknown_.push_back(cell);
}

void CellScreen::predict(const Eigen::Ref<const Vector>& pull, double distance) {
  const Index count = std::ssize(unknown_);
  covariance_.setIdentity(count, count);
  log_determinant_ = 0;
  if (count > 0) {
    const Eigen::LLT<Matrix> factor(precision_(unknown_, unknown_));
    factor.solveInPlace(covariance_);
    log_determinant_ = 2 * factor.matrixLLT().diagonal().array().log().sum();
  }
  const Vector own_pull = pull(unknown_);
  excess_ = covariance_ * own_pull;
  distance_ = std::max(0.0, distance - excess_.dot(own_pull));
}

// Forward selection at a spread of 1, since outliers would inflate it and so hide each other. Then
// backward elimination at the spread of the cells that are left.
void CellScreen::search(const Eigen::Ref<const Vector>& pull, double distance,
                        const std::vector<Index>& gaps, const std::vector<Index>& suspects) {
  const Index width = pull.size(), gap_count = std::ssize(gaps);
  pull_ = pull;
  diagonal_ = precision_.diagonal();
  unknown_.clear();
  for (const Index cell : gaps) remove(cell);
  for (const Index cell : suspects) remove(cell);
  while (2 * (std::ssize(unknown_) - gap_count) < width - gap_count) {
    Index worst = 0;
    const double score = pull_.cwiseAbs2().cwiseQuotient(diagonal_).maxCoeff(&worst);
    if (!(score > square(kSuspect))) break;
    remove(worst);
  }

  predict(pull, distance);
  while (const Index outliers = std::ssize(unknown_) - gap_count) {
    Index mildest = 0;
    const double score =
        excess_.cwiseAbs2().cwiseQuotient(covariance_.diagonal()).tail(outliers).minCoeff(&mildest);
    if (score > square(kCutoff) * spread()) break;
    unknown_.erase(unknown_.begin() + gap_count + mildest);
    predict(pull, distance);
  }
}

// Twice the negative log-likelihood of the clean cells, up to a constant, and a price for each
// other.
double CellScreen::cost() const {
  return (kFreedom + precision_.rows()) * std::log1p(distance_ / kFreedom) + log_determinant_ +
         square(kCutoff) * unknown_.size();
}

// Several outliers in closely correlated columns can lead a greedy search to blame the clean cells.
// So there is a second one, from the cells that are unusual for their own column.
void CellScreen::screen(const Eigen::Ref<const Vector>& pull, const Eigen::Ref<const Vector>& row,
                        const std::vector<Index>& gaps) {
  const double distance = row.dot(pull);
  search(pull, distance, gaps, {});
  if (unknown_.size() < gaps.size() + 2) return;
  const double first_cost = cost();
  const std::vector<Index> first = unknown_;
  std::vector<Index> suspects;
  for (Index cell = 0; cell < row.size(); ++cell) {
    if (std::abs(row[cell]) > kSuspect) suspects.push_back(cell);
  }
  search(pull, distance, gaps, suspects);
  if (cost() < first_cost) return;
  unknown_ = first;
  predict(pull, distance);
}

}  // namespace ff
