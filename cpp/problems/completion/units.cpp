#include "problems/completion/units.hpp"

#include <cmath>

namespace ff {
namespace {

// By column, in units of its largest entry, so that no square can overflow.
struct ColumnSizes {
  Vector peak, count, deviation;
  Matrix mean;
};

ColumnSizes measure_columns(const Lines& cols) {
  const Index parts = cols.parts();
  ColumnSizes sizes{Vector::Zero(cols.count), Vector(cols.count), Vector::Zero(cols.count),
                    Matrix::Zero(parts, cols.count)};
  cols.in_parallel(4, 30, [&](Range range) {
    const auto run = [&]<class S>(S) {
      for (Index j = range.begin; j < range.end; ++j) {
        const Index count = sizes.count[j] = cols.entries_of(j);
        if (count == 0) continue;
        const S* values = reinterpret_cast<const S*>(cols.values.data()) + cols.starts[j] * parts;
        const double peak = sizes.peak[j] = std::max<double>(
            Eigen::VectorX<S>::Map(values, count * parts).cwiseAbs().maxCoeff(), 1e-300);
        for (Index part = 0; part < parts; ++part) {
          const auto y = Eigen::VectorX<S>::Map(values + part, count, Eigen::InnerStride<>(parts))
                             .template cast<double>()
                             .array() *
                         (1 / peak);
          sizes.mean(part, j) = y.mean();
          sizes.deviation[j] += (y - sizes.mean(part, j)).square().mean() / parts;
        }
        sizes.deviation[j] = std::sqrt(sizes.deviation[j]);
      }
    };
    cols.storage == kFloat32 ? run(float()) : run(double());
  });
  return sizes;
}

// Whether well-sampled columns differ in size by more than random factors would make them.
bool differ_in_units(const Vector& spread, const Vector& count) {
  std::vector<double> sizes;
  double covered = 0;
  for (Index j = 0; j < spread.size(); ++j) {
    if (count[j] < 8) continue;
    covered += count[j];
    if (spread[j] > 0) sizes.push_back(spread[j]);
  }
  if (sizes.size() < 2 || covered < 0.95 * count.sum()) return false;
  const double largest = *std::ranges::max_element(sizes), middle = quantile(sizes, 0.499);
  return largest > 8 * middle || quantile(sizes, 0.02) < middle / 50;
}

}  // namespace

Units::Units(Samples& samples, bool centred, bool columns_may_differ) {
  const Index cols = samples.cols.count, parts = samples.cols.parts();
  ColumnSizes sizes = measure_columns(samples.cols);
  const double peak = sizes.peak.maxCoeff();
  const Vector size = sizes.peak / peak, shares = sizes.count / sizes.count.sum();
  const Matrix means = sizes.mean * size.asDiagonal();
  const Vector deviation = (sizes.deviation.array() > 4 * samples.precision())
                               .select(sizes.deviation.cwiseProduct(size), 0);
  const Vector magnitude =
      (deviation.array().square() + means.colwise().squaredNorm().transpose().array() / parts)
          .sqrt();

  // Columns far from each other, like a year beside a rate, each start from their own mean.
  Matrix start = Matrix::Zero(parts, cols);
  Vector spread = centred ? deviation : magnitude;
  by_column = columns_may_differ && differ_in_units(spread, sizes.count);
  if (centred) {
    const Vector overall = means.lazyProduct(shares);
    const double between = (means.colwise() - overall).colwise().squaredNorm().dot(shares) / parts;
    const double within = deviation.cwiseAbs2().dot(shares);
    // A mean this small costs no accuracy, and leaving it saves a pass to put it back.
    if (overall.squaredNorm() > 0.01 * within) start = overall.replicate(1, cols);
    const bool apart = by_column || (between > 30 * within &&
                                     sizes.count.sum() >= 8 * (sizes.count.array() > 0).count());
    for (Index j = 0; apart && j < cols; ++j) {
      if (sizes.count[j] > 0) start.col(j) = means.col(j);
    }
    spread = (deviation.array().square() +
              (means - start).colwise().squaredNorm().transpose().array() / parts)
                 .sqrt();
  }
  double usual = std::sqrt(spread.cwiseAbs2().dot(shares));
  if (usual <= 4 * samples.precision()) usual = 1;  // constant data
  scale = Vector::Constant(cols, usual);
  for (Index j = 0; by_column && j < cols; ++j) {
    if (magnitude[j] > 1e-290)
      scale[j] = spread[j] > 0 && sizes.count[j] >= 3 ? spread[j] : magnitude[j];
  }
  common = peak * std::sqrt(scale.cwiseAbs2().dot(shares));
  energy = parts * magnitude.cwiseQuotient(scale).cwiseAbs2().dot(sizes.count);
  if (peak <= 1e-300) energy = 0;
  if (energy > 0)
    user_energy = parts * magnitude.cwiseAbs2().dot(sizes.count) / square(common / peak);
  centre = start * scale.cwiseInverse().asDiagonal();
  scale *= peak;
  samples.rescale(scale.cwiseInverse(), centre);
}

void Units::uncentre(Samples& samples) {
  if (centre.any()) samples.rescale(Vector::Ones(scale.size()), -centre);
  centre.setZero();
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
  return factors;
}

Factors Units::from_user(Factors factors) const {
  factors.scale(1 / common);
  if (by_column) scale_columns(factors, common * scale.cwiseInverse());
  if (factors.col_offset.size() == 0) factors.col_offset.setZero(centre.size());
  factors.col_offset -= centre.reshaped();
  return factors;
}

Factors absorb_offsets(const Factors& factors) {
  return with_field(factors.complex, [&]<class S>(S) {
    MatrixOf<S> left = MatrixOf<S>::Zero(factors.rows, factors.rank + 2),
                right = MatrixOf<S>::Zero(factors.cols, factors.rank + 2);
    left.leftCols(factors.rank) = factors.left_as<S>();
    right.leftCols(factors.rank) = factors.right_as<S>();
    right.col(factors.rank).setOnes();
    left.col(factors.rank + 1).setOnes();
    if (factors.row_offset.size())
      left.col(factors.rank) = as_matrix<S>(factors.row_offset.data(), factors.rows, 1);
    if (factors.col_offset.size())
      right.col(factors.rank + 1) =
          as_matrix<S>(factors.col_offset.data(), factors.cols, 1).conjugate();
    return Factors::of<S>(left, right);
  });
}

void centre_factors(Factors& factors) {
  if (factors.col_offset.size() == 0) return;
  with_field(factors.complex, [&]<class S>(S) {
    auto left = as_matrix<S>(factors.left.data(), factors.rows, factors.rank);
    auto right = as_matrix<S>(factors.right.data(), factors.cols, factors.rank);
    auto col_offset = as_matrix<S>(factors.col_offset.data(), factors.cols, 1);
    const MatrixOf<S> left_mean = left.colwise().mean();
    col_offset += Algebra<S>::times(right, MatrixOf<S>(left_mean.adjoint())).conjugate();
    left.rowwise() -= left_mean.row(0);
    if (factors.row_offset.size() == 0) return;
    auto row_offset = as_matrix<S>(factors.row_offset.data(), factors.rows, 1);
    const MatrixOf<S> right_mean = right.colwise().mean();
    Algebra<S>::add_product(row_offset, 1, left, MatrixOf<S>(right_mean.adjoint()));
    right.rowwise() -= right_mean.row(0);
    const S level = row_offset.mean();
    row_offset.array() -= level;
    col_offset.array() += level;
  });
}

}  // namespace ff
