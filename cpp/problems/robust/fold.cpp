// A robust regression of each new row on a fixed right factor. Nothing that a row does depends on
// the others, so it gets the same answer in any batch.
#include <cmath>

#include "problems/robust/step.hpp"
#include "problems/robust/units.hpp"

namespace ff {

RobustResult separate_new_rows(Residuals& data, const Matrix& right, const Vector& right_limits,
                               double size, bool rows_differ_in_units, double tol) {
  constexpr int kClipFrom = 2, kClipUntil = 12, kMaxPasses = 200;
  using Math = Algebra<double>;
  const Index rank = right.cols();
  data.sample();
  data.gain = 1 / size;
  if (right_limits.maxCoeff() < 1e-4 * size) data.sharpen();
  const Matrix none(data.rows, 0), basis = right / std::sqrt(size),
                                   inverse = Math::inverse(Math::inner(basis, basis));
  const double exact = std::max(tol / 2, 4 * data.precision);

  Vector gains = Vector::Ones(data.rows);
  if (rows_differ_in_units) {
    gains = gains_towards(0.52, data.cuts({none, Matrix(data.cols, 0)}, kAboveSize).rows);
    data.rescale(gains, Vector::Ones(data.cols));
  }

  Matrix left = Matrix::Zero(data.rows, rank);
  Limits limits{Vector::Constant(data.rows, INFINITY), right_limits / (kReportingMargin * size)};
  Trimmed sums;
  data.trim({left, basis}, limits, {none, Matrix(data.cols, 0)}, sums);
  const Vector observed = Separation::tally(sums.rows, kKept);
  limits.rows.setConstant(10);

  RobustResult result;
  Vector moving = Vector::Ones(data.rows);
  Levels levels;
  Matrix step = left;
  Eigen::ArrayXd change = Eigen::ArrayXd::Zero(data.rows), trust = change + 1;
  for (int pass = 0; pass < kMaxPasses && moving.any(); ++pass) {
    data.trim({left, basis}, limits, {none, basis}, sums);
    const Vector before = levels.of_line;
    levels.update(sums.rows, observed);
    const Eigen::ArrayXd pulling =
        (Separation::tally(sums.rows, kKept) +
         (limits.clip ? observed : Separation::tally(sums.rows, kKept))) /
        2;
    // Damped by how unevenly the kept entries may cover the factor, and by the secant where the
    // last step overshot. A scale of 1 never does.
    const Eigen::ArrayXd back = -step.cwiseProduct(sums.rows.leftCols(rank)).rowwise().sum();
    trust *= (back > 0.9 * change && change > 0).select(change / (change + back), 1);
    const Eigen::ArrayXd usual =
        data.cols / (pulling + rank * (2 - 2 * pulling / data.cols)).max(1);
    const Vector scale = moving.array() * (trust * usual).max(usual.min(1));
    step = scale.asDiagonal() * Math::times(sums.rows.leftCols(rank), inverse);
    change = step.cwiseProduct(sums.rows.leftCols(rank)).rowwise().sum();
    left += step;
    limits.clip = pass + 1 >= kClipFrom && pass + 1 < kClipUntil;
    limits.rows =
        (moving.array() > 0)
            .select(((limits.clip ? 1.5 : 7) * levels.of_line).cwiseMax(3 * exact), limits.rows);
    if (pass <= kClipUntil) continue;
    const Eigen::ArrayXd level = levels.of_line;
    moving.array() *=
        (level > exact && (change > 1e-3 * rank * level.square() || level < 0.95 * before.array()))
            .cast<double>();
    result.report.passes = pass + 2;
  }
  const double kept = std::max(1.0, Separation::tally(sums.rows, kKept).sum());
  result.report.residual = std::sqrt(Separation::tally(sums.rows, kEnergy).sum() / kept);
  result.kept_share = kept / data.rows / data.cols;
  result.factors =
      Factors::of<double>(gains.cwiseInverse().asDiagonal() * left * std::sqrt(size), right);
  result.row_gain = data.row_gain, result.col_gain = data.col_gain;
  result.limits.rows = (kReportingMargin * limits.rows).cwiseMax(100 * exact) * size;
  return result;
}

}  // namespace ff
