#include "problems/tensor/separable.hpp"

#include <cmath>
#include <stdexcept>

namespace ff {
namespace {

using Math = Algebra<double>;

// The model takes about 60 bytes for each cell.
constexpr double kMostCellsAnEntry = 60, kMostCells = 1 << 26;

// At the start, any two slices of an axis are this much alike, and this share is noise.
constexpr double kFirstCorrelation = 0.5, kFirstNoise = 0.3;
// Below this, single precision cannot solve for the mean.
constexpr double kLeastNoise = 1e-5;

// A covariance is drawn towards its stationary part, as by this many samples for each of its rows.
// From 1 to 4 did about equally well on traffic, photographs and video.
constexpr double kPriorSamples = 3;

// The mean is solved until a step changes it by this share of the held-out squared error.
constexpr double kWorkingAccuracy = 3e-5, kFinalAccuracy = 1e-6;
constexpr int kMostWorkingSteps = 40, kMostFinalSteps = 150;

// Learning ends when a round lowers the held-out squared error by less than this share.
constexpr double kLeastGain = 0.02;
constexpr int kFewestRounds = 3, kMostRounds = 40;

// The same variances, with the mean correlation at each lag. On an ordered axis that holds its
// smoothness and periods; on any other, only what all slices have in common. Dividing by the size,
// and not by the number of pairs, keeps it positive definite.
Matrix stationary_part(const Matrix& covariance) {
  const Index size = covariance.rows();
  const Vector deviations = covariance.diagonal().cwiseSqrt();
  const Matrix scales = deviations.lazyProduct(deviations.transpose());
  const Matrix correlation = covariance.cwiseQuotient(scales);
  Vector by_lag(size);
  for (Index lag = 0; lag < size; ++lag) by_lag[lag] = correlation.diagonal(lag).sum() / size;
  return Matrix::NullaryExpr(
      size, size, [&](Index a, Index b) { return by_lag[std::abs(a - b)] * scales(a, b); });
}

// If the entries lie at random places, each coefficient of variance L is seen as if through noise
// of a variance t with t (share seen - mean of L / (L + t)) = noise (Tulino and Verdu, 2004).
double effective_noise(const Kriging& kriging, const Grid& grid, double noise) {
  const Field& spectrum = kriging.spectrum();
  const double padding = double(grid.storage()) / grid.cells();
  // A sample of the spectrum will do. Its step is prime to the lengths of the axes.
  constexpr Index kSample = 1 << 13, kStep = 1000003;
  const Field sample = Field::NullaryExpr(std::min(kSample, spectrum.size()), [&](Index k) {
    return spectrum[k * kStep % spectrum.size()];
  });
  double low = noise / kriging.share_seen(), high = 1e12 * low;
  while (high > 1.01 * low) {
    const float middle = std::sqrt(low * high);
    const double fitted = padding * (sample / (sample + middle)).mean();
    (middle * (kriging.share_seen() - fitted) > noise ? high : low) = middle;
  }
  return high;
}

Field mask_of(const Grid& grid, const Cells& cells) {
  Field mask = Field::Zero(grid.storage());
  for (Index e = 0; e < cells.count; ++e) mask[grid.place(cells[e])] = 1;
  return mask;
}

}  // namespace

bool SeparableModel::suits(const TensorEntries& entries) {
  const double most = std::min(kMostCells, kMostCellsAnEntry * entries.values.size());
  return entries.shape.cells() <= most && Grid(entries.shape).storage() <= 8 * kMostCells / 6;
}

SeparableModel::SeparableModel(const TensorTask& task, const PowerTransform& transform)
    : task_(&task), transform_(transform), grid_(task.entries.shape), prior_{{}, kFirstNoise} {
  const Eigen::ArrayXd modelled = transform.forward(task.training_values());
  centre_ = modelled.mean();
  deviation_ = std::max(std::sqrt((modelled - centre_).square().mean()), kRounding<double>);
  load(task.training());
  mean_.setZero(grid_.storage());
  for (Index axis = 0; axis < grid_.axes(); ++axis) {
    prior_.covariances.push_back(
        Matrix::Constant(grid_.size(axis), grid_.size(axis), kFirstCorrelation));
    prior_.covariances.back().diagonal().setOnes();
  }
}

SeparableModel SeparableModel::on_scale(const PowerTransform& transform) const {
  SeparableModel other(*task_, transform);
  other.prior_ = prior_;
  other.error_ = error_;
  // Beyond the range of the entries, one scale may have no image on the other.
  const double low = task_->training_values().minCoeff(),
               high = task_->training_values().maxCoeff();
  other.mean_ = mean_.unaryExpr([&](float value) {
    const double estimate = std::clamp(transform_.inverse(centre_ + deviation_ * value), low, high);
    return float((transform.forward(estimate) - other.centre_) / other.deviation_);
  });
  return other;
}

// Puts the first entries on the grid.
void SeparableModel::load(Index count) {
  const Cells cells = task_->entries.cells().part({0, count});
  mask_ = mask_of(grid_, cells);
  values_.setZero(grid_.storage());
  for (Index e = 0; e < count; ++e) {
    values_[grid_.place(cells[e])] =
        (transform_.forward(task_->entries.values[e]) - centre_) / deviation_;
  }
}

Vector SeparableModel::values(const Cells& cells) const {
  return Vector::NullaryExpr(
      cells.count, [&](Index e) { return centre_ + deviation_ * mean_[grid_.place(cells[e])]; });
}

Vector SeparableModel::dense() const {
  return centre_ + deviation_ * grid_.unfolded(mean_).array();
}

SeparablePrior SeparableModel::prior() const {
  SeparablePrior scaled = prior_;
  scaled.covariances[0] *= square(deviation_);
  scaled.noise *= square(deviation_);
  return scaled;
}

double SeparableModel::squared_error() const {
  return sum_over(mean_, [&](auto part) {
    return (mask_(part) * (values_(part) - mean_(part))).square().sum();
  });
}

// One iteration for the monitor.
void SeparableModel::solve(const Kriging& kriging, Field& coefficients, double accuracy, int most) {
  const int steps = kriging.solve(values_, mean_, coefficients, accuracy * error_, most);
  const double misfit = std::sqrt(squared_error() / (kriging.share_seen() * grid_.cells()));
  task_->monitor.count_passes(2 * steps + 3);
  task_->monitor.step(deviation_ * misfit,
                      [&] { return std::vector<Vector>{transform_.inverse(dense())}; });
}

// MacKay's fixed point for the evidence (1992), for matrices. In coordinates that whiten the prior,
// the slices of the mean have a Gram matrix that is expected to be diagonal, with the number of
// well-determined coefficients in each slice. The covariance is corrected by their ratio.
void SeparableModel::update_prior(const Kriging& kriging, const Field& coefficients) {
  const Field& spectrum = kriging.spectrum();
  const float blur = effective_noise(kriging, grid_, prior_.noise);
  Field whitened(grid_.storage()), determined(grid_.storage());
  const double found = sum_over(spectrum, [&](auto part) {
    whitened(part) = coefficients(part) / spectrum(part).sqrt();
    determined(part) = spectrum(part) / (spectrum(part) + blur);
    return whitened(part).square().sum();
  });
  if (!(found > 0)) return;
  // Every axis sees the common excess, so each corrects only its share of that.
  const double excess = found / grid_.slice_sums(determined, 0).sum();

  for (Index axis = 0; axis < grid_.axes(); ++axis) {
    const auto& [values, vectors] = kriging.axes()[axis];
    const double size = grid_.size(axis), samples = kPriorSamples * size;
    const Matrix whiten = vectors * values.cwiseSqrt().cwiseInverse().asDiagonal();
    Matrix target =
        Math::inner(whiten, Math::times(stationary_part(prior_.covariances[axis]), whiten));
    target *= size / target.trace();
    const Matrix scatter = grid_.slice_gram(whitened, axis) / excess + samples * target;
    const Vector expected = grid_.slice_sums(determined, axis).array() + samples;
    const Matrix colour =
        values.cwiseQuotient(expected).cwiseSqrt().asDiagonal() * vectors.transpose();
    prior_.covariances[axis] =
        std::pow(excess, 1.0 / grid_.axes()) * Math::inner(colour, Math::times(scatter, colour));
  }
  // The entries less the well-determined coefficients, by the equation for `blur`.
  const double spare = grid_.cells() * prior_.noise / blur;
  prior_.noise = std::clamp(squared_error() / spare, kLeastNoise, 1.0);
}

void SeparableModel::learn() {
  const Vector wanted = transform_.forward(task_->held_out_values());
  Field coefficients;
  double last = INFINITY;
  for (int round = 1; round <= kMostRounds && task_->monitor.may_continue(); ++round) {
    const Kriging kriging(grid_, prior_, mask_);
    solve(kriging, coefficients, kWorkingAccuracy, kMostWorkingSteps);
    error_ = (values(task_->held_out_cells()) - wanted).squaredNorm() / wanted.size() /
             square(deviation_);
    update_prior(kriging, coefficients);
    if (round >= kFewestRounds && error_ > (1 - kLeastGain) * last) return;
    last = error_;
  }
}

void SeparableModel::finish() {
  load(task_->entries.values.size());
  Field coefficients;
  if (task_->monitor.may_continue()) {
    const Kriging kriging(grid_, prior_, mask_);
    solve(kriging, coefficients, kWorkingAccuracy, kMostWorkingSteps);
    update_prior(kriging, coefficients);
  }
  if (task_->monitor.may_continue()) {
    solve(Kriging(grid_, prior_, mask_), coefficients, kFinalAccuracy, kMostFinalSteps);
  }
}

Vector separable_variances(const Cells& seen, const SeparablePrior& prior, Random& random) {
  const Grid grid(*seen.shape);
  bool fits = std::ssize(prior.covariances) == grid.axes() && prior.noise > 0 && seen.count > 0;
  for (Index axis = 0; fits && axis < grid.axes(); ++axis) {
    const Matrix& covariance = prior.covariances[axis];
    fits = covariance.rows() == grid.size(axis) && covariance.cols() == grid.size(axis) &&
           covariance.trace() > 0;
  }
  if (!fits) throw std::invalid_argument("the fit's covariances do not suit its shape");
  const Field mask = mask_of(grid, seen);
  return grid.unfolded(Kriging(grid, prior, mask).variances(random));
}

}  // namespace ff
