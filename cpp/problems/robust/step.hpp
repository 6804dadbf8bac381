// One iteration of the automatic robust PCA: a scaled gradient step on the kept residuals, with a
// limit for each row and column that follows its own misfit.
#pragma once

#include "problems/robust/search.hpp"

namespace ff {

// A line's level is the geometric mean of its misfits, 0.53 standard deviations of normal noise.
// Unlike a median it can be summed within the pass, and unlike a mean it barely feels outliers.
struct Levels {
  static constexpr double kLimit = 7,
                          kDeviations = 3.7;  // the same limit, in levels and in deviations
  static constexpr double kLag = 3;           // in usual levels: beyond this, a line is a laggard

  Vector of_line;
  Vector weights;  // keep the laggards from spoiling the other side
  double usual = 1, worst = 0, mean = 0;
  double norm = 1;  // the level that laggards are measured against
  Index worst_line = 0;

  // No line lags behind unless its level is well over `least`.
  void update(const Matrix& sums, const Vector& observed, double least);
  bool lags_far() const { return worst > 2 * kLag * norm; }
};

// By line. A clipped entry pulls about half as hard as it would in reweighted least squares.
Vector pulling_entries(const Split& split, Axis axis);

class Stepper {
 public:
  explicit Stepper(Separation& job);

  Levels rows, cols;
  double least_limit;  // the job's, or more while the limits are narrowing

  double level() const { return rows.usual; }
  double mean_level() const { return rows.mean + cols.mean; }
  double worst_level() const { return std::max(rows.worst, cols.worst); }

  // The pass over the data, which also serves `search` if there is one.
  void measure(ComponentSearch* search);

  // Returns the squared change of the estimate, in units of its statistical error.
  double descend(bool shrink_busy_columns);

  // Lines over `lag` times the usual level get limits of `tight` levels instead of the usual 7.
  void set_limits(double lag, double tight, Influence influence);

  // Orthogonal factors of equal norms, less the components whose root mean square is below `floor`.
  void balance(double floor);

  // The root mean square of the largest component that the present misfit could make by chance.
  double noise_edge() const;

 private:
  Matrix direction(Axis axis, const Matrix& inverse_gram) const;
  void apply_ridge(Matrix& right_step) const;

  Separation& job_;
  Matrix weighted_left_, weighted_right_;
};

}  // namespace ff
