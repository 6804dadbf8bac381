// The state of a robust PCA, for the real, row-major matrix of a Residuals, in units where a
// typical entry is 1.
#pragma once

#include "problems/robust/robust.hpp"

namespace ff {

enum class Axis { kRows, kColumns };
constexpr Axis kAxes[] = {Axis::kRows, Axis::kColumns};
constexpr Axis other_axis(Axis axis) { return axis == Axis::kRows ? Axis::kColumns : Axis::kRows; }

// Limits that suit fitting would report the tails of the noise as outliers, so those for the report
// are wider: 4.8 standard deviations, which one entry in 600,000 exceeds by chance.
constexpr double kReportingMargin = 1.3;

// In units of the misfit at which a solve stops: the narrowest limit, a misfit that still counts as
// exact, and a residual that is no rounding error.
constexpr double kLeastLimit = 3, kExactSlack = 30, kLeastOutlier = 100;

// Before anything is known of the misfit, entries over this many typical ones are set aside.
constexpr double kFirstLimit = 10;

// The relative misfit that leaves an error within `tol`, as far as rounding allows.
inline double relative_goal(double tol, const Residuals& data) {
  constexpr double kRoundings = 4;
  return std::max(tol / 2, kRoundings * data.precision);
}

// |a b^T|^2
double product_energy(const Matrix& a, const Matrix& b);

inline auto tally(const Matrix& sums, Tally which) {
  return sums.col(sums.cols() - kTallies + which);
}

// A low-rank estimate, and what the last pass found of its residuals.
struct Split {
  Residuals& data;
  Matrix left = {}, right = {};
  Limits observed = {};  // entries in each line
  Limits limits = {};
  Trimmed trimmed = {};

  const Matrix& factor(Axis axis) const { return axis == Axis::kRows ? left : right; }
  const Matrix& sums(Axis axis) const { return axis == Axis::kRows ? trimmed.rows : trimmed.cols; }
  const Vector& seen(Axis axis) const {
    return axis == Axis::kRows ? observed.rows : observed.cols;
  }

  Index rank() const { return left.cols(); }
  double area() const { return double(data.rows) * data.cols; }
  double entries() const { return observed.rows.sum(); }
  double kept() const { return tally(trimmed.rows, kKept).sum(); }
  double unknowns() const { return freedom(data.rows, data.cols, rank(), false, false); }
  // Of the kept entries, after so many unknowns: the divisor that makes a squared misfit a
  // variance.
  double spare_share(double fitted) const {
    constexpr double kLeast = 0.1;  // Below that the residuals say nothing of the noise.
    return std::max(kLeast, 1 - fitted / std::max(1.0, kept()));
  }
  // Root mean square of the kept residuals.
  double misfit() const {
    return std::sqrt(tally(trimmed.rows, kEnergy).sum() / std::max(1.0, kept()));
  }

  // Fills in `observed`, which takes a pass if there may be gaps.
  void count_entries();
};

struct Separation : Split {
  const RobustRequest& request;
  Monitor& monitor;
  Random random;

  double size = 1;              // root mean square of the kept entries
  double least_limit = 0;       // no smaller residual is an outlier
  bool left_structure = false;  // the kept residuals are known to be correlated
  bool has_scene = false;       // it is a video whose median frame explains most of it

  // At rank 0, with the entries not yet counted.
  Separation(Residuals& data, const RobustRequest& request, Monitor& monitor, Random random);

  bool expects_outliers() const { return request.outlier_fraction != 0.0; }
  // The misfit at which a solve of exact data stops.
  double exact_misfit() const { return size * relative_goal(request.controls.tol, data); }
  bool is_exact() const { return misfit() <= kExactSlack * exact_misfit(); }

  void pass(const Approximant& multipliers);
  // Records an iteration. Returns whether to go on.
  bool step();

  Limits reporting_limits() const;
  // Lists the entries beyond those.
  Outliers outliers() const;

  // For a fresh start on the same data.
  Separation at_rank_zero();
};

// The descent of method="auto", from the job's factors until nothing more can be gained. A positive
// `first_limit` starts it from the side of least squares, with limits that are at least that wide
// and narrow gradually.
void descend_automatically(Separation& job, double first_limit = 0);

void descend_as_published(Separation& job);

}  // namespace ff
