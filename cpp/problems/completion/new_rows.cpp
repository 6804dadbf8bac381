// Further rows for a fit whose columns are held fixed.
#include <cmath>

#include "problems/completion/complete.hpp"
#include "problems/completion/units.hpp"

namespace ff {
namespace {

// A row gets wider error bars if its squared error exceeds what is expected by this many standard
// deviations, with at least so many entries to spare.
constexpr double kSurprise = 4;
constexpr double kLeastSpare = 3;
// Of a squared error that is found as a difference of sums, for each entry.
constexpr double kScoreRounding = 1e-13;

// With the old rows' prior and conventions, and no knowledge of their own yet.
FittedSide blank_rows(const FittedSide& old, const Lines& lines, const Matrix& features) {
  Side side;
  side.uses_offset = old.uses_offset;
  side.keeps_covariances = false;
  side.means = old.prior_mean.replicate(1, lines.count);
  side.weights.setOnes(lines.count);
  side.prior_mean = old.prior_mean;
  side.prior_covariance = old.prior_covariance;
  if (old.trend && features.size()) {
    side.trend = old.trend;
    side.trend->apply_to(features);
  } else if (old.trend) {
    side.prior_covariance += old.trend->explained;
  }
  side.levels = old.levels;
  FittedSide rows(std::move(side), lines.counts(), lines.parts());
  rows.stranger_scale = old.stranger_scale;
  rows.stranger_centre = old.stranger_centre;
  rows.stranger_variance = old.stranger_variance;
  rows.has_own_centre = old.has_own_centre;
  rows.has_own_scale = old.has_own_scale;
  rows.has_own_inflation = old.has_own_inflation;
  rows.keep_pattern(lines);
  return rows;
}

ChiSquares mahalanobis_sizes(const FittedSide& rows, double noise) {
  const Matrix centred = rows.residuals();
  const Matrix pulls = rows.times_precision(centred);
  return {rows.scores.row(kSquaredError) / noise + centred.cwiseProduct(pulls).colwise().sum(),
          rows.counts};
}

// A row may be of a kind that the columns have never seen.
void widen_for_misfit(FittedSide& rows, const Layout& layout, double common_noise) {
  for (Index row = 0; row < rows.count(); ++row) {
    const double count = rows.counts[row] * layout.parts;
    const double spare = count - layout.size();
    if (spare < kLeastSpare) continue;
    const double noise = common_noise * rows.inflation[row] / rows.weights[row];
    const double from_columns = std::max(0.0, rows.scores(kVariance, row) - noise * layout.size());
    const double expected = noise * spare + from_columns + kScoreRounding * count;
    const double excess = rows.scores(kSquaredError, row) - expected;
    if (excess > kSurprise * std::sqrt(2 / spare) * expected) {
      rows.extra_variance[row] += layout.parts * excess / spare * count / spare;
    }
  }
}

// Replaces the rows of the beliefs. Returns the relative misfit.
double regress(Samples& samples, Beliefs& beliefs, const FittedSide& old_rows,
               const Matrix& features) {
  const Layout layout = beliefs.layout();
  FittedSide& rows = beliefs.rows;
  const FittedSide& cols = beliefs.cols;
  rows = blank_rows(old_rows, samples.rows, features);
  const double unit = cols.scale.maxCoeff();
  const double energy = energy_of(samples.cols, unit);
  store_new_rows(samples, rows, cols);

  regress_on(cols, layout, samples.rows, rows, beliefs.noise);
  if (rows.has_own_inflation) {
    rows.inflation = rows.levels.variances(mahalanobis_sizes(rows, beliefs.noise));
  } else if (rows.levels.spread > 0) {
    rows.weights = rows.levels.weights(rows.misfits(samples.rows, beliefs.noise));
  }
  // The second solve also removes the rounding of the first.
  regress_on(cols, layout, samples.rows, rows, beliefs.noise);
  widen_for_misfit(rows, layout, beliefs.noise);

  if (energy == 0) return 0;
  const double error =
      rows.has_own_scale
          ? squared_errors(layout, samples.rows, rows, cols).dot(rows.scale.cwiseAbs2())
          : squared_errors(layout, samples.cols, cols, rows).dot((cols.scale / unit).cwiseAbs2());
  return std::sqrt(error / energy);
}

// The rows' left factor and offsets. The fit's `right` spans what the columns' beliefs do, in
// another basis, and least squares finds the map between the two.
template <class Scalar>
void find_coordinates(const Beliefs& beliefs, Factors& factors) {
  using Math = Algebra<Scalar>;
  using Dense = MatrixOf<Scalar>;
  const FittedSide& rows = beliefs.rows;
  const FittedSide& cols = beliefs.cols;
  const Layout layout = beliefs.layout();
  const Index width = layout.size() / layout.parts;
  const auto col_means = as_matrix<Scalar>(cols.means.data(), width, cols.count());
  const auto unscale = cols.scale.cwiseInverse().eval();

  // A stored row is `stored` times (its factor, 1), plus its own offset.
  Dense stored(cols.count(), layout.rank + 1);
  stored.leftCols(layout.rank) = col_means.topRows(layout.rank).transpose();
  stored.col(layout.rank) = as_matrix<Scalar>(cols.centre.data(), cols.count(), 1);
  if (cols.uses_offset) stored.col(layout.rank) += col_means.row(layout.rank).transpose();
  if (factors.col_offset.size()) {
    stored.col(layout.rank) -=
        unscale.asDiagonal() * as_matrix<Scalar>(factors.col_offset.data(), cols.count(), 1);
  }
  Dense basis(cols.count(), factors.rank + 1);
  basis.leftCols(factors.rank) = unscale.asDiagonal() * factors.right_as<Scalar>().conjugate();
  basis.col(factors.rank) = (unscale * rows.uses_offset).template cast<Scalar>();
  Vector peaks = basis.cwiseAbs().colwise().maxCoeff();
  peaks = (peaks.array() > 0).select(peaks, 1);
  basis = basis * peaks.cwiseInverse().asDiagonal();
  const Dense map =
      Math::times(pseudo_inverse(Math::inner(basis, basis)), Math::inner(basis, stored));

  const auto row_means = as_matrix<Scalar>(rows.means.data(), width, rows.count());
  Dense own = Dense::Ones(rows.count(), layout.rank + 1);
  own.leftCols(layout.rank) = row_means.topRows(layout.rank).transpose();
  Dense found = Math::times(own, Dense(map.transpose())) * peaks.cwiseInverse().asDiagonal();
  if (rows.uses_offset) {  // The columns then share one scale.
    found.col(factors.rank) +=
        cols.scale[0] * (row_means.row(layout.rank).transpose() +
                         as_matrix<Scalar>(rows.centre.data(), rows.count(), 1));
  }
  found = rows.scale.asDiagonal() * found;
  factors.rows = rows.count();
  factors.left = flatten<Scalar>(found.leftCols(factors.rank));
  factors.row_offset = flatten<Scalar>(found.col(factors.rank));
}

}  // namespace

NewRows fold_in(Samples& samples, Beliefs beliefs, Factors columns, const Matrix& features) {
  const Vector& counts = beliefs.cols.counts;
  if (!counts.all()) samples.remove([&](Index, Index col, double) { return counts[col] == 0; });
  const FittedSide old_rows = beliefs.rows;
  beliefs.cols.starts.resize(0);  // The rows that the pattern speaks of are replaced.
  NewRows result;
  result.rejected =
      fit_without_wild_cells(samples, find_suspects(samples, beliefs.fences), [&](Samples& kept) {
        result.residual = regress(kept, beliefs, old_rows, features);
        return &beliefs;
      });
  with_field(columns.complex, [&]<class S>(S) { find_coordinates<S>(beliefs, columns); });
  result.factors = std::move(columns);
  result.beliefs = std::move(beliefs.rows);
  return result;
}

}  // namespace ff
