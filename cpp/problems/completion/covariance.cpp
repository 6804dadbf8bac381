#include "problems/completion/covariance.hpp"

#include <cmath>

#include "linalg/algebra.hpp"

namespace ff {
namespace {

using Math = Algebra<double>;

constexpr Index kMaxFeatures = 200, kBlock = 128;

}  // namespace

// Adds up body(values, seen) over blocks of records. Each has a last column of ones for the records
// that have entries, so that products also give counts and sums.
template <class Body>
Matrix Covariance::sum_over_blocks(const Body& body) const {
  const Lines& lines = *records_;
  const Index size = mean.size();
  return parallel_sum(lines.count, kBlock, [&](Range range) {
    Matrix total = Matrix::Zero(size + 1, size + 1), values, seen;
    for (Index first = range.begin; first < range.end; first += kBlock) {
      seen = values.setZero(std::min(kBlock, range.end - first), size + 1);
      with_storage(lines.storage, [&]<class S>(S) {
        const S* data = reinterpret_cast<const S*>(lines.values.data());
        for (Index i = 0; i < values.rows(); ++i) {
          for (Index e = lines.starts[first + i]; e < lines.starts[first + i + 1]; ++e) {
            const Index j = lines.others[e];
            values(i, j) +=
                (data[e] - mean[j] - values(i, j)) / ++seen(i, j);  // Repeats are averaged.
            values(i, size) = seen(i, size) = 1;
          }
        }
      });
      body(values, seen = seen.cwiseMin(1), total);
      checkpoint();
    }
    return total;
  });
}

Covariance::Covariance(const Lines& records, Index features, bool has_mean)
    : mean(Vector::Zero(features)), records_(&records), has_mean_(has_mean) {}

std::optional<Covariance> Covariance::of(const Lines& records, Index features, bool has_mean) {
  if (records.complex || features < 2 || features > kMaxFeatures || records.count < 5 * features)
    return std::nullopt;
  Covariance self(records, features, has_mean);
  const Matrix pairs = self.sum_over_blocks(
      [](Matrix&, const Matrix& seen, Matrix& total) { total += Math::inner(seen, seen); });
  const Eigen::ArrayXd counts = pairs.diagonal();
  const Vector is_used = (counts > 0).cast<double>();
  if ((pairs - (features + 10) * is_used * is_used.transpose()).minCoeff() < 0) return std::nullopt;
  self.count_ = counts[features];

  const Matrix sums = self.sum_over_blocks([&](Matrix& values, const Matrix&, Matrix& total) {
    total.col(0) += values.colwise().sum().transpose();
    total.col(1) += values.colwise().squaredNorm().transpose();
  });
  const Eigen::ArrayXd own = counts.head(features).max(1);
  const Vector mean = sums.col(0).head(features).array() / own;
  const Eigen::ArrayXd variances = sums.col(1).head(features).array() / own - mean.array().square();
  const double usual = variances.mean();
  if (!(usual > 0)) return std::nullopt;
  self.prior_ = (counts.head(features) > 0).select(variances.max(1e-6 * usual), usual);
  self.matrix = self.prior_.asDiagonal();
  if (has_mean)
    self.mean = mean;
  else
    self.matrix += mean * mean.transpose();
  for (Index j = 0; j < features; ++j) {
    if (variances[j] > 1e-6 * usual) self.varying_.push_back(j);
  }
  return self;
}

// With the precision P, the gaps g of a centred record x have the covariance (P_gg)^-1, and the
// mean
// -(P_gg)^-1 (P x)_g. Returns whether the change was well within the statistical error.
bool Covariance::step() {
  const Index size = mean.size();
  const Matrix precision = Math::inverse(matrix, 0);
  const Matrix sums = sum_over_blocks([&](Matrix& values, const Matrix& seen, Matrix& total) {
    const Matrix pulls = Math::times(values.leftCols(size), precision);
    std::vector<Index> gaps;
    for (Index i = 0; i < values.rows(); ++i) {
      gaps.clear();
      for (Index j = 0; j < size; ++j) {
        if (seen(i, j) < seen(i, size)) gaps.push_back(j);
      }
      if (gaps.empty()) continue;
      const Matrix doubt = Math::inverse(precision(gaps, gaps), 0);
      values(i, gaps) = -Vector(pulls(i, gaps)).transpose().lazyProduct(doubt);
      total(gaps, gaps) += doubt;
    }
    total += Math::inner(values, values);
  });
  const Vector shift = sums.col(size).head(size) * (has_mean_ / count_);
  Matrix next = sums.topLeftCorner(size, size) - count_ * shift * shift.transpose();
  // A ridge keeps the matrix from fitting its own noise. It must not blur a close relation between
  // features, so it stays below a share of what the others leave unexplained.
  next /= count_;
  next.diagonal().array() += (std::min(1.0, 10 * size / count_) / count_ * prior_.array())
                                 .min(0.3 / size / precision.diagonal().array())
                                 .max(1e-12 * prior_.array());
  const Matrix change = Math::times(precision, Matrix(next - matrix));
  mean += shift;
  matrix = next;
  return change.cwiseProduct(change.transpose()).sum() * count_ < 0.02 * square(size);
}

bool Covariance::fit(Monitor& monitor, std::optional<Index> suspected) {
  bool settled = false;
  for (int steps = 0; steps < 200 && !settled; ++steps) {
    settled = step();
    monitor.count_passes(1);
    if (suspected && (has_gap(*suspected) || is_nearly_singular())) return false;
  }
  return !suspected || !has_flat_tail();
}

// Of directions left out, for a low rank to be worth having.
Index Covariance::shortest_tail() const {
  const double gaps_in_a_record = mean.size() - records_->entries() / count_;
  return std::ceil(std::clamp(gaps_in_a_record, 1.0, std::max(2.0, varying_.size() / 5.0)));
}

// Whether exact relations between the features settle a good part of the gaps.
bool Covariance::is_nearly_singular() const {
  const Vector units = prior_(varying_).cwiseSqrt().cwiseInverse();
  const Vector values =
      Math::hermitian_eigen(units.asDiagonal() * matrix(varying_, varying_) * units.asDiagonal())
          .values;
  return 2 * (values.array() < 1e-5).count() >= shortest_tail();
}

// In units of what the others leave unexplained of each feature, noise of any pattern is about
// even.
bool Covariance::has_gap(Index least_rank) const {
  const Index size = std::ssize(varying_);
  const Matrix own = matrix(varying_, varying_);
  const Vector units = Math::inverse(own, 0).diagonal().cwiseSqrt();
  const Vector values = Math::hermitian_eigen(units.asDiagonal() * own * units.asDiagonal()).values;
  for (Index rank = least_rank; rank <= size - shortest_tail(); ++rank) {
    if (values[rank - 1] > 2.5 * values[rank] && values[rank] < 8 * values[size - 1]) return true;
  }
  return false;
}

// Whether the lower half of the spectrum is no wider than sampling makes that of even noise.
bool Covariance::has_flat_tail() const {
  const Index tail = std::ssize(varying_) / 2;
  if (tail < 3) return false;
  const Vector values = Math::hermitian_eigen(matrix(varying_, varying_)).values.tail(tail);
  const double pairs = count_ * square(records_->entries() / count_ / mean.size());
  return values[0] < values[tail - 1] * square(1 + 2 * std::sqrt(tail / pairs));
}

}  // namespace ff
