#include "problems/completion/covariance.hpp"

#include <cmath>

#include "linalg/algebra.hpp"

namespace ff {
namespace {

using Math = Algebra<double>;

constexpr Index kMaxFeatures = 1000;
constexpr Index kRecordsPerFeature = 5;
// Each feature, and all but a share of the pairs, must be seen this many times more often than
// there are features.
constexpr Index kSparePairs = 10;
constexpr double kRarePairs = 0.1;
constexpr Index kBlock = 128;  // records
constexpr int kMostSteps = 200;
// A feature with less than this share of the usual variance counts as constant.
constexpr double kConstant = 1e-6;
// The squared change of the covariance in a step, over its sampling variance, that counts as none.
constexpr double kSettled = 0.02;

// An eigenvalue of the correlations below this is taken for an exact relation. Such relations make
// a low rank if there is one for every so many features.
constexpr double kSingular = 1e-5;
constexpr Index kFeaturesPerRelation = 10;
// A factor model is worth having if it saves this share of the covariance's parameters.
constexpr double kLeastSaving = 0.1;
// Enough factors fit any covariance. Those that use up over a third of a record's entries must
// stand this many times above the rest.
constexpr double kClearGap = 2.5;
constexpr int kFactorRounds = 10;

// The ridge is worth up to so many records for each feature, but stays under this share of what the
// other features leave unexplained, and over the rounding of the matrix.
constexpr double kRidgeRecords = 10;
constexpr double kMostRidge = 0.3;
constexpr double kLeastRidge = 1e-10;
// Without a clear gap, a low rank needs records with so many entries for each component.
constexpr double kEntriesForAComponent = 3;

// With the precision P, the gaps g of a centred record x have the covariance (P_gg)^-1 and the mean
// -(P_gg)^-1 (P x)_g. Fills them in, and adds their covariances to `total`.
void fill_block(const Matrix& precision, Matrix& values, const Matrix& seen, Matrix& total) {
  const Index size = precision.rows();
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
}

}  // namespace

// Adds up body(first record, values, seen) over blocks of records. Each has a last column of ones
// for the records that have entries, so that products also give counts and sums.
template <class Body>
Matrix Covariance::sum_over_blocks(const Body& body) const {
  const Lines& lines = *records_;
  const Index size = mean.size();
  return parallel_sum(lines.count, kBlock, [&](Range range) {
    Matrix total = Matrix::Zero(size + 1, size + 1);
    Matrix values;
    Matrix seen;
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
      seen = seen.cwiseMin(1);
      body(first, values, seen, total);
      checkpoint();
    }
    return total;
  });
}

Covariance::Covariance(const Lines& records, Index features, bool has_mean)
    : mean(Vector::Zero(features)), records_(&records), has_mean_(has_mean) {}

std::optional<Covariance> Covariance::of(const Lines& records, Index features, bool has_mean) {
  if (records.complex || features < 2 || features > kMaxFeatures ||
      records.count < kRecordsPerFeature * features)
    return std::nullopt;
  Covariance self(records, features, has_mean);
  const Matrix pairs = self.sum_over_blocks(
      [](Index, Matrix&, const Matrix& seen, Matrix& total) { total += Math::inner(seen, seen); });
  const Eigen::ArrayXd counts = pairs.diagonal();
  const Vector is_used = (counts > 0).cast<double>();
  const auto is_rare =
      (pairs - (features + kSparePairs) * is_used * is_used.transpose()).array() < 0;
  if (is_rare.matrix().diagonal().any() || is_rare.count() > kRarePairs * square(features)) {
    return std::nullopt;
  }
  self.count_ = counts[features];

  const Matrix sums =
      self.sum_over_blocks([&](Index, Matrix& values, const Matrix&, Matrix& total) {
        total.col(0) += values.colwise().sum().transpose();
        total.col(1) += values.colwise().squaredNorm().transpose();
      });
  const Eigen::ArrayXd own = counts.head(features).max(1);
  const Vector mean = sums.col(0).head(features).array() / own;
  const Eigen::ArrayXd variances = sums.col(1).head(features).array() / own - mean.array().square();
  const double usual = variances.mean();
  if (!(usual > 0)) return std::nullopt;
  self.prior_ = (counts.head(features) > 0).select(variances.max(kConstant * usual), usual);
  self.matrix = self.prior_.asDiagonal();
  if (has_mean)
    self.mean = mean;
  else
    self.matrix += mean * mean.transpose();
  for (Index j = 0; j < features; ++j) {
    if (variances[j] > kConstant * usual) self.varying_.push_back(j);
  }
  return self;
}

// Returns whether the change was well within the statistical error.
bool Covariance::step() {
  const Index size = mean.size();
  const Matrix precision = Math::inverse(matrix, 0);
  const Matrix sums =
      sum_over_blocks([&](Index, Matrix& values, const Matrix& seen, Matrix& total) {
        fill_block(precision, values, seen, total);
        total += Math::inner(values, values);
      });
  const Vector shift = sums.col(size).head(size) * (has_mean_ / count_);
  Matrix next = sums.topLeftCorner(size, size) - count_ * shift * shift.transpose();
  // A ridge keeps the matrix from fitting its own noise. It must not blur a close relation between
  // features, so it stays below a share of what the others leave unexplained.
  next /= count_;
  next.diagonal().array() +=
      (std::min(1.0, kRidgeRecords * size / count_) / count_ * prior_.array())
          .min(kMostRidge / size / precision.diagonal().array())
          .max(kLeastRidge * prior_.array());
  const Matrix change = Math::times(precision, Matrix(next - matrix));
  mean += shift;
  matrix = next;
  return change.cwiseProduct(change.transpose()).sum() * count_ < kSettled * square(size);
}

std::optional<Index> Covariance::fit(Monitor& monitor, bool seeks_exact_rank) {
  std::optional<Index> last_rank;
  for (int steps = 1; steps <= kMostSteps; ++steps) {
    const bool is_settled = step();
    monitor.count_passes(1);
    if (seeks_exact_rank && (is_settled || steps % 4 == 0)) {
      // The relations do not all show at once.
      const std::optional<Index> rank = exact_rank();
      if (rank && (is_settled || rank == last_rank)) return rank;
      last_rank = rank;
    }
    if (is_settled) break;
  }
  return last_rank;
}

Covariance::Filled Covariance::fill(const Matrix& map) const {
  const Index size = mean.size();
  const Index count = records_->count;
  const Matrix precision = Math::inverse(matrix, 0);
  Filled filled{Matrix(count, map.cols()), Vector(count), Vector(count)};
  sum_over_blocks([&](Index first, Matrix& values, const Matrix& seen, Matrix& total) {
    fill_block(precision, values, seen, total);
    const auto records = values.leftCols(size);
    filled.scores.middleRows(first, values.rows()) = Math::times(records, map);
    filled.squared_distances.segment(first, values.rows()) =
        Math::times(records, precision).cwiseProduct(records).rowwise().sum();
    filled.counts.segment(first, values.rows()) =
        seen(Eigen::placeholders::all, varying_).rowwise().sum();
  });
  return filled;
}

// The sum over the records of a power of the number of their entries beyond `rank`.
double Covariance::spare_entries(Index rank, int power) const {
  const double varying_share = double(varying_.size()) / mean.size();
  double total = 0;
  for (Index record = 0; record < records_->count; ++record) {
    const double seen = std::min(records_->entries_of(record), mean.size()) * varying_share;
    const double spare = std::max(0.0, seen - rank);
    total += power == 2 ? square(spare) : spare;
  }
  return total;
}

std::optional<Index> Covariance::exact_rank() const {
  const Vector units = prior_(varying_).cwiseSqrt().cwiseInverse();
  const Matrix correlations = units.asDiagonal() * matrix(varying_, varying_) * units.asDiagonal();
  const Vector values = Math::hermitian_eigen(correlations).values;
  const Index relations = (values.array() < kSingular).count();
  const Index rank = values.size() - relations;
  if (relations == 0 || relations * kFeaturesPerRelation < values.size()) return std::nullopt;
  // A spectrum that merely dwindles has no rank.
  if (rank == 0 || values[rank] > std::sqrt(kSingular) * values[rank - 1]) return std::nullopt;
  if (spare_entries(rank, 1) <= 2 * rank * relations) return std::nullopt;
  return rank;
}

// Factor analysis at the best rank, against the full covariance, by their likelihood ratio. In
// units of each feature's noise, the factors leave eigenvalues that are all equal, and the ratio is
// that of their arithmetic to their geometric mean (Lawley and Maxwell, "Factor analysis as a
// statistical method", 1971, chapter 4).
bool Covariance::is_of_factors_and_noise() const {
  const Index size = std::ssize(varying_);
  const Matrix own = matrix(varying_, varying_);
  const auto saving = [&](Index rank) { return double(triangle(size - rank) - size); };
  std::vector<double> records;  // by rank: as many complete ones as would tell as much
  for (Index rank = 0; saving(rank) >= kLeastSaving * triangle(size); ++rank) {
    records.push_back(spare_entries(rank, 2) / square(size - rank));
  }
  if (records.empty()) return false;
  Vector noise = Math::inverse(own, 0).diagonal().cwiseInverse();
  for (int round = 0; round < kFactorRounds; ++round) {
    const Vector units = noise.cwiseSqrt().cwiseInverse();
    const auto spectrum = Math::hermitian_eigen(units.asDiagonal() * own * units.asDiagonal());
    Index best_tail = size;
    double best_ratio = INFINITY;
    for (Index rank = 0; rank < std::ssize(records); ++rank) {
      if (records[rank] < size - rank) break;  // too few to tell
      const Eigen::ArrayXd tail = spectrum.values.tail(size - rank).cwiseMax(1e-300);
      const bool is_clear = rank > 0 && spectrum.values[rank - 1] > kClearGap * tail[0];
      if (!is_clear && kEntriesForAComponent * rank * count_ > records_->entries()) continue;
      const double ratio = -records[rank] * (tail / tail.mean()).log().sum() / saving(rank);
      if (ratio >= best_ratio) continue;
      best_ratio = ratio;
      best_tail = size - rank;
    }
    // Within two standard deviations of a chi-square's mean.
    if (best_ratio < 1 + 2 * std::sqrt(2 / saving(size - best_tail))) return true;
    // Each feature's noise becomes the mean of those eigenvalues, as far as it has a part in them.
    const Matrix parts = spectrum.vectors.rightCols(best_tail).cwiseAbs2();
    noise.array() *= (parts.lazyProduct(spectrum.values.tail(best_tail)).array() + 1e-300) /
                     (parts.rowwise().sum().array() + 1e-300);
  }
  return false;
}

}  // namespace ff
