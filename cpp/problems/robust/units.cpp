#include "problems/robust/units.hpp"

#include <cmath>

#include "problems/robust/step.hpp"

namespace ff {
namespace {

// A pass at a fixed limit is cheap, and shows whether any line is far from the rest.
bool may_be_uneven(Separation& job) {
  job.limits = {Vector::Constant(job.data.rows, 16), Vector::Zero(job.data.cols)};
  job.pass({job.left, job.right});
  for (const bool by_rows : {true, false}) {
    Levels levels;
    levels.update(by_rows ? job.trimmed.rows : job.trimmed.cols,
                  by_rows ? job.observed.rows : job.observed.cols);
    const auto level = levels.of_line.array();
    if (levels.worst > 3 * levels.usual || (level > 0 && level < levels.usual / 8).any())
      return true;
  }
  return false;
}

// All 1 unless the sizes differ by more than random factors would make them. One large feature is
// enough for that; a few large samples are more likely to be outliers.
Vector gains_for(const Vector& sizes, const Vector& counts, bool are_features) {
  const auto known = sizes.array() > 0 && counts.array() >= 8;
  std::vector<double> values;
  for (Index line = 0; line < sizes.size(); ++line) {
    if (known[line]) values.push_back(sizes[line]);
  }
  if (values.empty()) return Vector::Ones(sizes.size());
  const double middle = quantile(values, 0.499), tail = are_features ? 0 : 0.05;
  if (quantile(values, 1 - tail) < (are_features ? 8 : 5) * middle &&
      quantile(values, 0.02 + tail) > middle / 50)
    return Vector::Ones(sizes.size());
  return known.select(gains_towards(middle, sizes), 1);
}

double strength(const Vector& gains) { return gains.array().log().abs().mean(); }

}  // namespace

Vector gains_towards(double usual, const Vector& sizes) {
  const auto size = sizes.array();
  return (size > 0).select(size.max(usual / 2).min(2 * usual) / size, 1).max(1e-30).min(1e30);
}

void even_out_entries(Separation& job, FeatureAxis features) {
  if (features == FeatureAxis::kNone || !may_be_uneven(job)) return;
  // Uneven columns make the rows look uneven too, so the worse side goes first.
  for (int round = 0; round < 3; ++round) {
    const Limits sizes = job.data.cuts({job.left, job.right}, kAboveSize);
    Vector rows = gains_for(sizes.rows, job.observed.rows, features == FeatureAxis::kRows),
           cols = gains_for(sizes.cols, job.observed.cols, features == FeatureAxis::kColumns);
    if (strength(rows) + strength(cols) == 0) return;
    (strength(rows) > strength(cols) ? cols : rows).setOnes();
    job.data.rescale(rows, cols);
  }
}

bool even_out_noise(Separation& job) {
  if (!job.data.has_line_gains() || job.misfit() <= 1e3 * job.exact_misfit()) return false;
  const auto change = [](const Vector& gains, const Matrix& sums,
                         const Vector& observed) -> Vector {
    Levels levels;
    levels.update(sums, observed);
    const auto undo = gains.array().inverse();
    const Eigen::ArrayXd wanted =
        (levels.usual / levels.of_line.array()).min(undo.max(1)).max(undo.min(1));
    // A line that counts for too little is fitted badly, which hides how quiet it is.
    const auto is_near = (wanted / undo).log().abs() < std::log(10);
    return (observed.array() > 0 && wanted.log().abs() > std::log(2.5))
        .select(is_near.select(undo, wanted), 1);
  };
  const Vector rows = change(job.data.row_gain, job.trimmed.rows, job.observed.rows),
               cols = change(job.data.col_gain, job.trimmed.cols, job.observed.cols);
  if (strength(rows) + strength(cols) == 0) return false;
  job.data.rescale(rows, cols);
  job.left = rows.asDiagonal() * job.left;
  job.right = cols.asDiagonal() * job.right;
  return true;
}

double noise_unit(const Separation& job) {
  if (!job.data.has_line_gains()) return 1 / job.data.gain;
  const auto rms = [](const Vector& gains, const Matrix& sums) {
    const Vector energy = Separation::tally(sums, kEnergy).array() + 1e-300;
    return std::sqrt(energy.dot(gains.cwiseAbs2().cwiseInverse()) / energy.sum());
  };
  return rms(job.data.row_gain, job.trimmed.rows) * rms(job.data.col_gain, job.trimmed.cols) /
         job.data.gain;
}

}  // namespace ff
