#include "problems/robust/uncertainty.hpp"

#include <Eigen/Cholesky>
#include <cmath>

#include "problems/robust/user_form.hpp"

namespace ff {
namespace {

using Math = Algebra<double>;

// A line's noise is drawn towards that of the whole matrix, with the weight of so many entries.
constexpr double kPriorEntries = 3;

// A Gram matrix sums terms no larger than the greatest leverage. Where its mean eigenvalue is this
// many of them, it is near a multiple of the identity (Tropp, 2012), and need not be formed.
constexpr double kAmpleTerms = 8;
constexpr double kMostGramNumbers = 1 << 23;  // 64 MB

// An eigenvalue below this many roundings is zero.
constexpr double kSingular = 30;

Vector outliers_by_line(const Split& split, Axis axis, const Outliers& outliers) {
  Vector counts = Vector::Zero(split.seen(axis).size());
  if (axis == Axis::kRows) {
    for (Index i = 0; i < counts.size(); ++i)
      counts[i] = outliers.starts[i + 1] - outliers.starts[i];
  } else {
    for (const Index j : outliers.columns) ++counts[j];
  }
  return counts;
}

Vector line_noise(const Split& split, Axis axis, double unknowns) {
  const double spare_share = split.spare_share(unknowns);
  const double overall = square(split.misfit()) / spare_share;
  const auto kept = tally(split.sums(axis), kKept).array();
  const auto spare = (spare_share * kept).min(kept - split.rank()).max(0);
  return (tally(split.sums(axis), kEnergy).array() + kPriorEntries * overall) /
         (spare + kPriorEntries);
}

// Each line's Gram matrix of the rows of `basis` at its kept entries, packed in a row.
Matrix kept_grams(const Split& split, Axis axis, const Matrix& basis) {
  Matrix products(basis.rows(), triangle(basis.cols()));
  for (Index a = 0; a < basis.cols(); ++a) {
    for (Index b = 0; b <= a; ++b)
      products.col(packed(a, b)) = basis.col(a).cwiseProduct(basis.col(b));
  }
  const Matrix none(split.seen(axis).size(), 0);
  const Limits limits{split.limits.rows, split.limits.cols, Influence::kCount};
  const bool by_rows = axis == Axis::kRows;
  Trimmed sums;
  split.data.trim({split.left, split.right}, limits,
                  {by_rows ? none : products, by_rows ? products : none}, sums);
  return std::move(by_rows ? sums.rows : sums.cols);
}

// The mean diagonal of each inverse, which is infinite if the matrix is singular.
Vector mean_inverses(const Matrix& grams, Index rank, double precision) {
  Vector result(grams.rows());
  parallel_ranges(grams.rows(), ceil_div(kVectorGrain, rank * rank * rank), [&](Range range) {
    Matrix gram(rank, rank), inverse(rank, rank);
    Eigen::LLT<Matrix> factor(rank);
    for (Index line = range.begin; line < range.end; ++line) {
      if (line % 256 == 0) checkpoint();
      for (Index a = 0; a < rank; ++a) {
        for (Index b = 0; b < rank; ++b) gram(a, b) = grams(line, packed(a, b));
      }
      gram.diagonal().array() -= kSingular * precision;
      result[line] = INFINITY;
      if (factor.compute(gram).info() != Eigen::Success) continue;
      inverse.setIdentity();
      factor.matrixL().solveInPlace(inverse);
      result[line] = inverse.squaredNorm() / rank;
    }
  });
  return result;
}

// The roots of three terms for each line, without its gain.
Matrix deviations(const Vector& gains, const Vector& first, const Vector& second,
                  const Vector& noise) {
  Matrix terms(gains.size(), 3);
  terms.col(0) = first;
  terms.col(1) = second;
  terms.col(2) = noise;
  return gains.cwiseInverse().asDiagonal() * terms.cwiseSqrt();
}

double typical(const Vector& gains) {
  std::vector<double> values(gains.begin(), gains.end());
  return median(values);
}

void append_deviations(Matrix& bars, const Eigen::RowVector3d& terms, double gain) {
  bars.conservativeResize(bars.rows() + 1, Eigen::NoChange);
  bars.bottomRows(1) = terms.cwiseSqrt() / gain;
}

// Unless the kept entries are ample, this takes a pass.
Vector inverse_shares(const Split& split, Axis axis, const Matrix& basis, double& passes) {
  const Vector share = tally(split.sums(axis), kKept) / basis.rows();
  const double least = share.minCoeff(), term = basis.rowwise().squaredNorm().maxCoeff();
  const double numbers = double(triangle(basis.cols())) * (share.size() + basis.rows());
  if (least == 1 || least > kAmpleTerms * term || numbers > kMostGramNumbers) {
    return share.cwiseInverse();
  }
  ++passes;
  return mean_inverses(kept_grams(split, axis, basis), basis.cols(), split.data.precision);
}

// Any `rank` entries fit exactly. Unless those kept beyond them outnumber the outliers, the
// outliers may be the clean ones, and nothing is known of the line.
Vector line_variances(const Split& split, Axis axis, const Matrix& basis, const Vector& noise,
                      const Outliers& outliers, double prior, double& passes) {
  const Matrix& other = split.factor(other_axis(axis));
  const Matrix coefficients = Math::times(split.factor(axis), Math::inner(other, basis));
  const Eigen::ArrayXd unknown =
      prior + coefficients.rowwise().squaredNorm().array() / split.rank();
  const Eigen::ArrayXd aside = outliers_by_line(split, axis, outliers);
  const Eigen::ArrayXd clean = split.seen(axis).array() - aside;
  const Eigen::ArrayXd variance = noise.cwiseProduct(inverse_shares(split, axis, basis, passes));
  const auto has_majority = clean - split.rank() > aside || clean == other.rows();
  return (has_majority && variance < unknown).select(variance, unknown);
}

LineErrors no_errors(const Split& split, Axis axis) {
  const Vector zeros = Vector::Zero(split.seen(axis).size());
  return {zeros, line_noise(split, axis, split.unknowns()), zeros, 0};
}

}  // namespace

LineErrors new_row_errors(const Split& split, const LowRankModel& model, const Outliers& outliers,
                          double& passes) {
  if (split.rank() == 0) return no_errors(split, Axis::kRows);
  LineErrors errors;
  errors.leverage =
      Math::times(split.left, model.left_metric).cwiseProduct(split.left).rowwise().sum();
  errors.leverage = errors.leverage.cwiseMax(0).cwiseMin(1);
  errors.noise = line_noise(split, Axis::kRows, split.left.size());
  errors.prior = double(split.data.cols) / split.rank();  // An entry is of size 1.
  errors.variance = line_variances(split, Axis::kRows, Math::basis_for(split.right), errors.noise,
                                   outliers, errors.prior, passes);
  return errors;
}

Uncertainty::Uncertainty(const Separation& job, const Outliers& outliers)
    : rows(no_errors(job, Axis::kRows)), cols(no_errors(job, Axis::kColumns)), rank_(job.rank()) {
  if (rank_ == 0) return;
  const Matrix left_basis = Math::basis_for(job.left), right_basis = Math::basis_for(job.right);
  rows.leverage = left_basis.rowwise().squaredNorm();
  cols.leverage = right_basis.rowwise().squaredNorm();
  const double energy = product_energy(job.left, job.right);
  double passes = 0;
  const auto fill = [&](Axis axis, LineErrors& own, const LineErrors& other, const Matrix& basis) {
    // Noise counts for more where the leverage is high, as in a sandwich estimate.
    const double stress = other.leverage.dot(other.noise) / (rank_ * other.noise.mean() + 1e-300);
    own.prior = energy / (own.noise.size() * rank_);
    own.variance = line_variances(job, axis, basis, std::max(1.0, stress) * own.noise, outliers,
                                  own.prior, passes);
  };
  fill(Axis::kRows, rows, cols, right_basis);
  fill(Axis::kColumns, cols, rows, left_basis);
  job.monitor.count_passes(passes);
}

Matrix sample_bars(const Residuals& data, const LineErrors& samples) {
  const Vector gains = line_gains(data, sample_axis(data));
  Matrix bars = deviations(gains, samples.variance, samples.leverage, samples.noise);
  append_deviations(bars, {samples.prior, samples.leverage.mean(), samples.noise.mean()},
                    typical(gains));
  bars.col(0) /= data.gain;
  bars.col(2) /= data.gain;
  return bars;
}

SplitBars Uncertainty::in_user_units(const Residuals& data) const {
  const Axis axis = other_axis(sample_axis(data));
  const LineErrors& features = of(axis);
  const Vector gains = line_gains(data, axis);
  const double further = unexplained / (gains.size() * std::max<Index>(1, rank_));
  const Vector relative_noise = features.noise / (features.noise.mean() + 1e-300);
  Matrix bars = join_parts(data, deviations(gains, features.leverage,
                                            features.variance.array() + further, relative_noise));
  append_deviations(bars, {features.leverage.mean(), features.prior, 1},
                    typical(gains) / (data.complex ? std::sqrt(2.0) : 1));
  bars.col(1) /= data.gain;
  return {sample_bars(data, of(sample_axis(data))), std::move(bars)};
}

}  // namespace ff
