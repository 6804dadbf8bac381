#include "problems/completion/units.hpp"

#include <cmath>

#include "problems/completion/offsets.hpp"

namespace ff {
namespace {

// Lines with this many entries show their size, and they must hold this share of all entries.
constexpr double kLeastEntries = 8;
constexpr double kLeastCovered = 0.95;
// Normal factors of rank 1, the most uneven, seldom make a line this many times larger than the
// median one, or one line in fifty this many times smaller.
constexpr double kLargestByChance = 8;
constexpr double kSmallestByChance = 50;
// So many lines of each side are enough to choose the orientation.
constexpr Index kSampledLines = 256;
// Columns start from their own means if those vary this many times more than their entries do.
constexpr double kApart = 30;
// A mean whose square is below this share of the variance costs no accuracy.
constexpr double kSmallMean = 0.01;
// A new value is suspect at this many times the distance of the furthest old one from the mean, if
// there were so many.
constexpr double kFenceReach = 3;
constexpr double kFenceEntries = 20;

// A spread within so many roundings is that of constant data.
constexpr double kConstantRoundings = 4;
constexpr double kFewestForASpread = 3;
constexpr double kSmallestLines = 0.02;  // the one line in fifty

// By line, in units of the largest entry of all, so that no square can overflow.
struct LineSizes {
  double peak = 0;
  Vector count;
  Matrix mean;
  Vector deviation;  // 0 if it is only rounding
  Vector reach;      // of the furthest value from the mean

  // Of every `step`th line.
  LineSizes(const Lines& lines, double precision, Index step = 1);

  Vector magnitude() const {
    return (deviation.cwiseAbs2() + mean.colwise().squaredNorm().transpose() / mean.rows())
        .cwiseSqrt();
  }
  Vector spread(bool centred) const { return centred ? deviation : magnitude(); }
};

LineSizes::LineSizes(const Lines& lines, double precision, Index step) {
  const Index parts = lines.parts();
  const Index size = ceil_div(lines.count, step);
  count = deviation = reach = Vector::Zero(size);
  mean.setZero(parts, size);
  Vector peaks = Vector::Constant(size, 1e-300);
  const auto measure = [&]<class S>(S, Index k) {
    count[k] = lines.entries_of(k * step);
    if (count[k] == 0) return;
    const S* values =
        reinterpret_cast<const S*>(lines.values.data()) + lines.starts[k * step] * parts;
    const auto all = Eigen::VectorX<S>::Map(values, count[k] * parts);
    const double low = all.minCoeff();
    const double high = all.maxCoeff();
    peaks[k] = std::max({-low, high, 1e-300});
    for (Index part = 0; part < parts; ++part) {
      const auto own = Eigen::VectorX<S>::Map(values + part, count[k], Eigen::InnerStride<>(parts));
      const auto y = own.template cast<double>().array() * (1 / peaks[k]);
      mean(part, k) = y.mean();
      deviation[k] += (y - mean(part, k)).square().mean() / parts;
    }
    deviation[k] =
        deviation[k] > square(kConstantRoundings * precision) ? std::sqrt(deviation[k]) : 0;
    reach[k] = std::max(high / peaks[k] - mean(0, k), mean(0, k) - low / peaks[k]);
  };
  lines.in_parallel(4.0 / step, 30.0 / step, [&](Range range) {
    for (Index k = ceil_div(range.begin, step); k * step < range.end; ++k) {
      if (lines.storage == kFloat32) {
        measure(float(), k);
      } else {
        measure(double(), k);
      }
    }
  });
  peak = peaks.maxCoeff();
  peaks /= peak;
  mean = mean * peaks.asDiagonal();
  deviation.array() *= peaks.array();
  reach.array() *= peaks.array();
}

// Whether well-sampled lines differ in size by more than random factors would make them.
bool differ_in_units(const Vector& spread, const Vector& count) {
  std::vector<double> sizes;
  double covered = 0;
  for (Index j = 0; j < spread.size(); ++j) {
    if (count[j] < kLeastEntries) continue;
    covered += count[j];
    if (spread[j] > 0) sizes.push_back(spread[j]);
  }
  if (sizes.size() < 2 || covered < kLeastCovered * count.sum()) return false;
  const double middle = quantile(sizes, 0.499);
  return *std::ranges::max_element(sizes) > kLargestByChance * middle ||
         quantile(sizes, kSmallestLines) < middle / kSmallestByChance;
}

// Minus the log likelihood of an entry, if each of these lines has a size of its own. It is
// infinite if they do not differ in units.
double cost_of_own_units(const Lines& lines, double precision, bool centred) {
  const LineSizes sizes(lines, precision, ceil_div(lines.count, kSampledLines));
  const Vector spread = sizes.spread(centred);
  if (!differ_in_units(spread, sizes.count)) return INFINITY;
  const Vector counts = (spread.array() > 0).select(sizes.count, 0);
  return std::log(sizes.peak) +
         counts.dot(spread.array().max(1e-300).log().matrix()) / counts.sum();
}

bool should_transpose(const Samples& samples, const Units::Options& options) {
  if (!options.may_transpose) return false;
  if (options.lines_may_differ) {
    const double by_row = cost_of_own_units(samples.rows, samples.precision(), options.centred);
    const double by_col = cost_of_own_units(samples.cols, samples.precision(), options.centred);
    if (by_row != by_col) return by_row < by_col;
  }
  return samples.cols.count > samples.rows.count;
}

// What to take out of each column. Columns far from each other, like a year beside a rate, each
// start from their own mean.
Matrix choose_centres(const LineSizes& sizes, bool by_column) {
  const Vector shares = sizes.count / sizes.count.sum();
  const Index used = (sizes.count.array() > 0).count();
  const Vector overall = sizes.mean.lazyProduct(shares);
  const double within = sizes.deviation.cwiseAbs2().dot(shares);
  const double between =
      (sizes.mean.colwise() - overall).colwise().squaredNorm().dot(shares) / sizes.mean.rows();
  Matrix centres = overall.replicate(1, shares.size());
  if (by_column || (between > kApart * within && sizes.count.sum() >= kLeastEntries * used)) {
    for (Index j = 0; j < shares.size(); ++j) {
      if (sizes.count[j] > 0) centres.col(j) = sizes.mean.col(j);
    }
  } else if (overall.squaredNorm() <= kSmallMean * within) {
    centres.setZero();  // This saves a pass to put them back.
  }
  return centres;
}

// The scale of a line that has one of its own.
double own_scale(double spread, double magnitude, double count, double fallback) {
  if (!(magnitude > 1e-290)) return fallback;
  return spread > 0 && count >= kFewestForASpread ? spread : magnitude;
}

// For the user's columns, of which there are `count`. One with few entries has the fence of the
// whole matrix, if that is in one unit.
Fences fences_of(const LineSizes& sizes, bool by_column, bool transposed, Index count) {
  const Vector means = sizes.mean.row(0);
  const double middle = means.dot(sizes.count) / sizes.count.sum();
  const double reach = (sizes.count.array() > 0)
                           .select((means.array() - middle).abs() + sizes.reach.array(), 0)
                           .maxCoeff();
  const bool is_shared = !by_column && sizes.count.sum() >= kFenceEntries;
  Fences fences{Vector::Constant(count, middle), Vector::Constant(count, is_shared ? reach : 0)};
  const double least = by_column ? 0 : sizes.reach.dot(sizes.count) / sizes.count.sum();
  for (Index j = 0; j < count && !transposed; ++j) {
    if (sizes.count[j] < kFenceEntries || sizes.deviation[j] == 0) continue;
    fences.centre[j] = means[j];
    fences.radius[j] = std::max(sizes.reach[j], least);
  }
  fences.centre *= sizes.peak;
  fences.radius = (fences.radius * kFenceReach * sizes.peak).cwiseMin(1e308);
  return fences;
}

}  // namespace

Units::Units(Samples& samples, const Options& options)
    : transposed(should_transpose(samples, options)) {
  const Index user_cols = samples.cols.count;
  if (transposed) samples.transpose();
  const Index cols = samples.cols.count;
  const Index parts = samples.cols.parts();
  const LineSizes sizes(samples.cols, samples.precision());
  const Vector shares = sizes.count / sizes.count.sum();
  const Vector magnitude = sizes.magnitude();
  by_column =
      options.lines_may_differ && differ_in_units(sizes.spread(options.centred), sizes.count);
  fences_ = fences_of(sizes, by_column, transposed, user_cols);

  const Matrix start =
      options.centred ? choose_centres(sizes, by_column) : Matrix::Zero(parts, cols);
  const Vector spread = (sizes.deviation.cwiseAbs2() +
                         (sizes.mean - start).colwise().squaredNorm().transpose() / parts)
                            .cwiseSqrt();
  double usual = std::sqrt(spread.cwiseAbs2().dot(shares));
  if (usual <= kConstantRoundings * samples.precision()) usual = 1;  // constant data
  scale = Vector::Constant(cols, usual);
  for (Index j = 0; by_column && j < cols; ++j) {
    scale[j] = own_scale(spread[j], magnitude[j], sizes.count[j], usual);
  }
  common = sizes.peak * std::sqrt(scale.cwiseAbs2().dot(shares));
  if (sizes.peak > 1e-300) {
    energy = parts * magnitude.cwiseQuotient(scale).cwiseAbs2().dot(sizes.count);
    user_energy = parts * magnitude.cwiseAbs2().dot(sizes.count) / square(common / sizes.peak);
  }
  centre = start * scale.cwiseInverse().asDiagonal();
  scale *= sizes.peak;
  samples.rescale(scale.cwiseInverse(), centre);
}

void Units::recentre(Samples& samples, const Matrix& wanted) {
  if (wanted != centre) samples.rescale(Vector::Ones(scale.size()), wanted - centre);
  centre = wanted;
}

void Units::scale_columns(Factors& factors, const Vector& factor) const {
  const Vector by_part = factor.transpose().replicate(factors.parts(), 1).reshaped();
  as_matrix<double>(factors.right.data(), by_part.size(), factors.rank).array().colwise() *=
      by_part.array();
  if (factors.col_offset.size()) factors.col_offset.array() *= by_part.array();
}

Factors Units::to_user(Factors factors) const {
  if (factors.col_offset.size()) factors.col_offset += centre.reshaped();
  if (by_column) scale_columns(factors, scale / common);
  factors.scale(common);
  if (transposed) factors = transpose_of(std::move(factors));
  centre_row_offsets(factors);
  return factors;
}

Factors Units::from_user(Factors factors) const {
  if (transposed) factors = transpose_of(std::move(factors));
  factors.scale(1 / common);
  if (by_column) scale_columns(factors, common * scale.cwiseInverse());
  if (factors.col_offset.size() == 0) factors.col_offset.setZero(centre.size());
  factors.col_offset -= centre.reshaped();
  return factors;
}

void Units::describe(Beliefs& beliefs) const {
  FittedSide& lines = beliefs.cols;
  lines.scale = scale / common;
  lines.centre = centre;
  lines.has_own_scale = by_column;
  // A line that was never seen may lie as far from the mean of the centres as the others do.
  const Vector is_used = lines.counts.cwiseMin(1);
  const double used = is_used.sum();
  const Matrix levels = centre * lines.scale.asDiagonal();
  const Vector middle = levels.lazyProduct(lines.counts) / lines.counts.sum();
  const double scatter = (levels.colwise() - middle).colwise().squaredNorm().dot(is_used);
  lines.has_own_centre = (centre.colwise() - centre.col(0)).any();
  lines.stranger_centre = middle;
  if (lines.has_own_centre)
    lines.stranger_variance = scatter / std::max(1.0, used - 1) * (1 + 1 / used);
  lines.extra_variance =
      lines.stranger_variance * (1 - is_used.array()) / lines.scale.array().square().max(1e-300);

  if (transposed) beliefs.transpose();
  if (transposed && !beliefs.rows.has_own_centre && !by_column) {
    beliefs.cols.centre = centre.col(0).replicate(1, beliefs.cols.count());
    beliefs.rows.centre.setZero();
    beliefs.rows.stranger_centre.setZero();
  }
  beliefs.cols.scale *= common;
  beliefs.cols.stranger_scale = common;
  beliefs.fences = fences_;
}

void store_new_rows(Samples& samples, FittedSide& rows, const FittedSide& cols) {
  samples.rescale(cols.scale.cwiseInverse(), cols.centre);
  if (!rows.has_own_centre && !rows.has_own_scale) return;
  const LineSizes sizes(samples.rows, samples.precision());
  const Vector spread = sizes.peak * sizes.spread(rows.has_own_centre);
  const Vector magnitude = sizes.peak * sizes.magnitude();
  for (Index i = 0; i < rows.count(); ++i) {
    if (rows.has_own_scale) rows.scale[i] = own_scale(spread[i], magnitude[i], rows.counts[i], 1);
    if (!rows.has_own_centre) continue;
    rows.centre.col(i) = sizes.mean.col(i) * (sizes.peak / rows.scale[i]);
    if (rows.counts[i] > 0) continue;
    rows.centre.col(i) = rows.stranger_centre;
    rows.extra_variance[i] = rows.stranger_variance;
  }
  samples.transpose();
  samples.rescale(rows.scale.cwiseInverse(), rows.centre);
  samples.transpose();
}

double energy_of(const Lines& lines, double unit) {
  const LineSizes sizes(lines, 0);
  return square(sizes.peak / unit) * lines.parts() * sizes.magnitude().cwiseAbs2().dot(sizes.count);
}

}  // namespace ff
