#include "problems/robust/search.hpp"

#include <cmath>

namespace ff {

using Math = Algebra<double>;

ComponentSearch::ComponentSearch(const Separation& job, Index width, double damping, Random random)
    : left_(Matrix::Zero(job.data.rows, width)),
      right_(Matrix::Zero(job.data.cols, width)),
      random_(random) {
  const auto evening = [&](const Matrix& sums) -> Vector {
    const auto energy = tally(sums, kEnergy).array();
    return (energy + damping * energy.mean() + 1e-280).rsqrt();
  };
  row_scale_ = evening(job.trimmed.rows);
  col_scale_ = evening(job.trimmed.cols);
  aim(job);
}

// The error of the present components is no news, so their spans are projected out.
void ComponentSearch::aim(const Separation& job) {
  left_span_ = Math::basis_for(row_scale_.asDiagonal() * job.left);
  right_span_ = Math::basis_for(col_scale_.asDiagonal() * job.right);
  Math::orthonormalize(left_, left_span_, random_);
  Math::orthonormalize(right_, right_span_, random_);
}

void ComponentSearch::absorb(const Separation& job) {
  const Index width = left_.cols(), rank = job.rank();
  const Index first = job.trimmed.rows.cols() - kTallies - width;
  Matrix image = row_scale_.asDiagonal() * job.trimmed.rows.middleCols(first, width);
  Math::add_product(image, -1, left_span_, Math::inner(left_span_, image));

  const auto pairs = Math::hermitian_eigen(Math::inner(image, image));
  const Matrix u = Math::times(image, pairs.vectors), v = Math::times(right_, pairs.vectors);
  const auto evened = [](const Vector& scale, const Matrix& sums) {
    return scale.cwiseAbs2().dot(tally(sums, kEnergy));
  };
  // With rows and columns each brought to energy 1, the entries have variance 1 over the total.
  const double total = std::max(tally(job.trimmed.rows, kEnergy).sum(), 1e-280);
  const double rows = job.data.rows, cols = job.data.cols;
  const double variance = evened(row_scale_, job.trimmed.rows) *
                          evened(col_scale_, job.trimmed.cols) / total / (rows * cols);
  candidates_.strength = (pairs.values.cwiseMax(0) / std::max(variance, 1e-280)).cwiseSqrt() /
                         (std::sqrt(rows - rank) + std::sqrt(cols - rank));
  candidates_.share = pairs.values.cwiseMax(0) / std::max(variance * rows * cols, 1e-280) * rows *
                      cols / std::max(1.0, job.kept());
  candidates_.row_kurtosis = kurtosis(u);
  candidates_.col_kurtosis = kurtosis(v);
  candidates_.left =
      row_scale_.cwiseInverse().asDiagonal() * u * (rows * cols / std::max(1.0, job.kept()));
  candidates_.right = col_scale_.cwiseInverse().asDiagonal() * v;

  left_ = std::move(image);
  right_ = col_scale_.asDiagonal() * job.trimmed.cols.middleCols(first, width);
  aim(job);
  ++rounds_;
}

}  // namespace ff
