#include "problems/tensor/outer_model.hpp"

#include <cmath>
#include <numeric>

#include "data/samples.hpp"
#include "kernels/regression.hpp"
#include "linalg/algebra.hpp"

namespace ff {
namespace {

using Math = Algebra<double>;

constexpr Index kStrip = 4096;  // cells between two checkpoints

// The regressions find the squared error as a difference of sums, good to about this an entry.
constexpr double kRoundingOfSums = 1e-11;

// A component that the others can replace but for this share is a duplicate.
constexpr double kRoundingOfGram = 1e-12;

// While the data are far from fitted, the beliefs overstate how many parameters they have used.
constexpr double kMostParametersAnEntry = 0.7;

// Where slices are determined, their parts in the uncertainty of an entry differ by less than this.
constexpr double kMostUsualParts = 10;

// A prior mean is believed if it is two standard errors from zero.
constexpr double kSignificance = 4;

// Keeps a prior's precision and the noise finite, for values of unit size.
constexpr double kLeastVariance = 1e-40;

Matrix unpacked(const double* values, Index size) {
  return Matrix::NullaryExpr(size, size, [&](Index a, Index b) { return values[packed(a, b)]; });
}

// As the leading block of a packed matrix of that size.
Vector packed_within(const Matrix& matrix, Index size) {
  Vector result = Vector::Zero(triangle(size));
  for (Index a = 0; a < matrix.rows(); ++a) {
    result.segment(triangle(a), a + 1) = matrix.col(a).head(a + 1);
  }
  return result;
}

template <class Body>
void in_strips(Index count, Index cost, const Body& body) {
  parallel_ranges(count, ceil_div(4 * kVectorGrain, cost), [&](Range range) {
    for (Index first = range.begin; first < range.end; first += kStrip) {
      body(Range{first, std::min(first + kStrip, range.end)});
      checkpoint();
    }
  });
}

}  // namespace

double packed_form(const double* a, const double* x, Index size) {
  double total = 0;
  for (Index i = 0; i < size; ++i) {
    const double* row = a + triangle(i);
    total += x[i] * (2 * Vector::Map(row, i).dot(Vector::Map(x, i)) + row[i] * x[i]);
  }
  return total;
}

void add_packed_product(const double* a, const double* x, Index size, double scale, double* y) {
  for (Index i = 0; i < size; ++i) {
    const double* row = a + triangle(i);
    const double own = scale * x[i];
    double total = row[i] * x[i];
#pragma omp simd reduction(+ : total)
    for (Index j = 0; j < i; ++j) {
      total += row[j] * x[j];
      y[j] += row[j] * own;
    }
    y[i] += scale * total;
  }
}

Vector OuterBeliefs::values(const Cells& cells) const {
  Vector result(cells.count);
  in_strips(cells.count, factors.rows(), [&](Range range) {
    kernels().outer_values(at(cells.part(range)), &result[range.begin]);
  });
  return result;
}

Vector OuterBeliefs::variances(const Cells& cells) const {
  Vector result = Vector::Zero(cells.count);
  in_strips(cells.count, 1 + rank * rank, [&](Range range) {
    Matrix features(factors.rows(), range.size());
    for (Index axis = 0; axis < cells.shape->axes(); ++axis) {
      kernels().outer_features(at(cells.part(range)), axis, features.rows(), features.data());
      for (Index e = range.begin; e < range.end; ++e) {
        result[e] += packed_form(covariances.col(cells[e][axis]).data(),
                                 features.col(e - range.begin).data(), rank);
      }
    }
  });
  return result.cwiseMax(0);
}

OuterModel::OuterModel(const SlicedEntries& entries)
    : entries_(&entries), moments_(entries.shape().axes()) {
  factors.setZero(padded(0), shape().slices());
  covariances.setZero(0, shape().slices());
  prior_means = prior_variances = Matrix(0, shape().axes());
  ridges.setOnes(shape().slices());
  use(entries);
  noise = std::max(squared_error / entries.size(), kLeastVariance);
}

void OuterModel::use(const SlicedEntries& entries) {
  entries_ = &entries;
  squared_error = residuals().squaredNorm();
  for (Index axis = 0; axis < shape().axes(); ++axis) take_moments(axis);
}

double OuterModel::unknowns(Index components) const {
  return double(components) * (shape().slices() - shape().axes() + 1);
}

Matrix OuterModel::gram_without(Index skipped, const OuterModel& other) const {
  Matrix gram = Matrix::Ones(rank, other.rank);
  for (Index axis = 0; axis < shape().axes() && gram.size() > 0; ++axis) {
    if (axis == skipped) continue;
    gram.array() *= Math::times(along(axis), Matrix(other.along(axis).transpose())).array() /
                    shape().size(axis);
  }
  return gram;
}

Vector OuterModel::energies() const { return gram_without(-1, *this).diagonal(); }

double OuterModel::squared_distance(const OuterModel& other) const {
  return std::max(0.0, gram_without(-1, *this).sum() - 2 * gram_without(-1, other).sum() +
                           other.gram_without(-1, other).sum());
}

Vector OuterModel::slice_variances() const {
  Vector result(shape().slices());
  for (Index axis = 0; axis < shape().axes(); ++axis) {
    Matrix twice =
        2 * gram_without(axis, *this);  // A packed entry stands for its mirror image too.
    twice.diagonal() /= 2;
    const Vector weights = packed_within(twice, rank);
    for (Index slice = shape().first_slice(axis); slice < shape().first_slice(axis + 1); ++slice) {
      result[slice] = std::max(0.0, covariances.col(slice).dot(weights));
    }
  }
  return result;
}

double OuterModel::mean_variance() const {
  const Vector variances = slice_variances();
  double total = 0;
  for (Index axis = 0; axis < shape().axes(); ++axis) {
    total += variances.segment(shape().first_slice(axis), shape().size(axis)).mean();
  }
  return total;
}

void OuterModel::grow(const Matrix& directions) {
  const Index count = directions.rows();
  rank += count;
  factors.conservativeResizeLike(Matrix::Zero(padded(rank), shape().slices()));
  covariances.conservativeResizeLike(Matrix::Zero(triangle(rank), shape().slices()));
  const double variance = std::pow(noise, 1.0 / shape().axes());
  prior_means.conservativeResizeLike(Matrix::Zero(rank, shape().axes()));
  prior_variances.conservativeResizeLike(Matrix::Constant(rank, shape().axes(), variance));
  // Axis 0 is updated first, so it needs no start.
  const Index others = shape().slices() - shape().size(0);
  factors.block(rank - count, shape().size(0), count, others) =
      std::sqrt(variance) * directions.rightCols(others);
  for (Index axis = 0; axis < shape().axes(); ++axis) take_moments(axis);
}

void OuterModel::keep(const std::vector<Index>& components) {
  rank = std::ssize(components);
  std::vector<Index> places;
  for (Index a = 0; a < rank; ++a) {
    for (Index b = 0; b <= a; ++b) places.push_back(packed(components[a], components[b]));
  }
  const auto rows_of = [](const Matrix& matrix, const std::vector<Index>& rows, Index height) {
    Matrix result = Matrix::Zero(height, matrix.cols());
    result.topRows(rows.size()) = matrix(rows, Eigen::placeholders::all);
    return result;
  };
  factors = rows_of(factors, components, padded(rank));
  covariances = rows_of(covariances, places, triangle(rank));
  prior_means = rows_of(prior_means, components, rank);
  prior_variances = rows_of(prior_variances, components, rank);
  for (Index axis = 0; axis < shape().axes(); ++axis) take_moments(axis);
}

// With P the inverse of the Gram matrix without one axis, the other components can stand in for
// component c on that axis with the weights -P(., c) / P(c, c), and the share 1 / P(c, c) is lost.
std::vector<Removal> OuterModel::removals() const {
  std::vector<Removal> best(rank);
  for (Index axis = 0; axis < shape().axes() && rank > 0; ++axis) {
    const Matrix gram = gram_without(axis, *this);
    const Vector units = (gram.diagonal().array() + square(kLeastVariance)).rsqrt();
    Matrix correlation = units.asDiagonal() * gram * units.asDiagonal();
    correlation.diagonal().setOnes();
    const Matrix inverse = Math::inverse(correlation);
    for (Index c = 0; c < rank; ++c) {
      const double share = 1 / inverse(c, c) - kRoundingOfGram;
      if (share >= best[c].share) continue;
      const double energy = gram(c, c) * along(axis).row(c).squaredNorm() / shape().size(axis);
      const Vector weights = inverse.col(c).cwiseProduct(units) / (inverse(c, c) * units[c]);
      best[c] = {c, axis, weights, share * energy, share};
    }
  }
  return best;
}

void OuterModel::remove(const Removal& removal) {
  auto own = along(removal.axis);
  own -= removal.weights.lazyProduct(own.row(removal.component)).eval();
  std::vector<Index> others(rank);
  std::iota(others.begin(), others.end(), 0);
  others.erase(others.begin() + removal.component);
  keep(others);
}

bool OuterModel::drop_weakest(double floor) {
  if (rank == 0) return false;
  const Removal weakest = std::ranges::min(removals(), {}, &Removal::loss);
  if (weakest.loss < floor) remove(weakest);
  return weakest.loss < floor;
}

void OuterModel::balance() {
  Eigen::ArrayXXd squares(rank, shape().axes());
  for (Index axis = 0; axis < shape().axes(); ++axis) {
    squares.col(axis) =
        along(axis).rowwise().squaredNorm().array() / shape().size(axis) + kLeastVariance;
  }
  const Eigen::ArrayXd usual = squares.log().rowwise().mean().exp();
  for (Index axis = 0; axis < shape().axes(); ++axis) {
    const Vector gain = (usual / squares.col(axis)).sqrt();
    along(axis) = gain.asDiagonal() * along(axis);
    covariances.middleCols(shape().first_slice(axis), shape().size(axis)).array().colwise() *=
        packed_within(gain.lazyProduct(gain.transpose()), rank).array();
    prior_means.col(axis).array() *= gain.array();
    prior_variances.col(axis).array() *= gain.array().square();
    take_moments(axis);
  }
}

void OuterModel::sort() {
  const Vector energy = energies();
  std::vector<Index> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](Index a, Index b) { return energy[a] > energy[b]; });
  keep(order);
}

void OuterModel::take_moments(Index axis) {
  if (rank == 0) return;
  const Index first = shape().first_slice(axis), size = shape().size(axis);
  const Vector shares = entries_->counts().segment(first, size) / entries_->size();
  const Matrix weighted = shares.cwiseSqrt().asDiagonal() * along(axis).transpose();
  moments_[axis].second = Math::inner(weighted, weighted);

  // A slice that its entries leave open is unsure along directions that those entries do not see,
  // which says nothing of the other slices. So none may add much more than the usual one does.
  const auto own = covariances.middleCols(first, size);
  Eigen::ArrayXd parts = Eigen::ArrayXd::Zero(size);
  for (Index c = 0; c < rank; ++c)
    parts += own.row(packed(c, c)).transpose().array() * shares.array();
  std::vector<double> positive;
  std::ranges::copy_if(parts, std::back_inserter(positive), [](double part) { return part > 0; });
  const double most = positive.empty() ? 0 : kMostUsualParts * median(positive);
  const Vector capped = (parts > most).select(shares.array() * most / parts, shares.array());
  moments_[axis].covariance = unpacked(Math::times(own, capped).data(), rank);
}

// The covariance of a product of independent factors, for slices that are typical of the entries.
Matrix OuterModel::spread(Index skipped) const {
  Eigen::ArrayXXd second = Eigen::ArrayXXd::Ones(rank, rank);
  Eigen::ArrayXXd covariance = Eigen::ArrayXXd::Zero(rank, rank);
  for (Index axis = 0; axis < shape().axes(); ++axis) {
    if (axis == skipped) continue;
    const Moments& own = moments_[axis];
    covariance =
        covariance * (own.second + own.covariance).array() + second * own.covariance.array();
    second *= own.second.array();
  }
  return covariance;
}

Vector OuterModel::residuals() const {
  return entries_->along(0).values - values(entries_->cells(0));
}

void OuterModel::update(Index axis, bool wary) {
  const Index first = shape().first_slice(axis), size = shape().size(axis);
  const SortedEntries& sorted = entries_->along(axis);
  const OuterProducts products = at(entries_->cells(axis));
  const Vector precisions = prior_variances.col(axis).cwiseInverse();
  const Vector precision = packed_within(precisions.asDiagonal(), rank);
  const Vector pull = precisions.cwiseProduct(prior_means.col(axis));
  const Vector spreads = packed_within(wary ? spread(axis) : Matrix(), rank + 1);
  const Vector weights = Vector::Ones(size);
  Matrix means = along(axis);
  Matrix scores(int(kScores), size);

  Regression all{};
  all.size = rank;
  all.products = &products;
  all.own_axis = axis;
  all.spreads = spreads.data();
  all.spread_storage = kFloat64;
  all.prior_precision = precision.data();
  all.prior_pull = pull.data();
  all.noise = noise;
  all.relaxation = 1;
  all.weights = weights.data();
  const auto rows = [&](Range range) {
    return SparseRows{&sorted.starts[range.begin], nullptr, sorted.values.data(), range.size(),
                      false};
  };
  const double pairs = triangle(rank + 1);
  in_parallel(rows({0, size}), 12 + pairs / 8, 50 + pairs * (4 + rank / 6.0), [&](Range range) {
    Regression part = all;
    part.means = means.col(range.begin).data();
    part.covariances = covariances.col(first + range.begin).data();
    part.scores = scores.col(range.begin).data();
    kernels().regress[kFloat64](rows(range), part);
  });

  along(axis) = means;
  ridges.segment(first, size) = scores.row(kRidge);
  squared_error = scores.row(kSquaredError).sum();
  parameters_ = scores.row(kVariance).sum() / noise;
  take_moments(axis);
}

void OuterModel::sweep(bool wary) {
  parameters_ = 0;
  for (Index axis = 0; axis < shape().axes() && rank > 0; ++axis) update(axis, wary);
  if (rank == 0 || squared_error < kRoundingOfSums * entries_->size()) {
    squared_error = residuals().squaredNorm();
  }
}

void OuterModel::learn_noise() {
  const double size = entries_->size();
  const double used = std::min({parameters_, unknowns(rank), kMostParametersAnEntry * size});
  noise = std::max(squared_error / (size - used), kLeastVariance);
}

void OuterModel::learn_priors() {
  for (Index axis = 0; axis < shape().axes(); ++axis) {
    const Index first = shape().first_slice(axis), size = shape().size(axis);
    const Eigen::ArrayXd used = entries_->counts().segment(first, size).cwiseMin(1);
    const double count = used.sum();
    for (Index c = 0; c < rank; ++c) {
      const Eigen::ArrayXd own = along(axis).row(c);
      const Eigen::ArrayXd doubts = covariances.row(packed(c, c)).segment(first, size);
      const double mean = (used * own).sum() / count;
      const double chance = (used * (own.square() + doubts)).sum() / square(count);
      // Shrunk as by James and Stein, which also keeps the variance from collapsing.
      const double belief = 1 - kSignificance * chance / (square(mean) + kLeastVariance);
      const double centre = prior_means(c, axis) = mean * std::max(0.0, belief);
      prior_variances(c, axis) =
          (used * ((own - centre).square() + doubts)).sum() / count + kLeastVariance;
    }
  }
}

}  // namespace ff
