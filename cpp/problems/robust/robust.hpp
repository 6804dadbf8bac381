// Robust PCA: a real matrix as low rank plus outliers, plus noise.
#pragma once

#include "data/residuals.hpp"
#include "problems/lowrank/factors.hpp"

namespace ff {

// Limits that suit fitting would report the tails of the noise as outliers, so these are wider.
constexpr double kReportingMargin = 1.3;

struct RobustResult : MatrixResult {
  Limits limits;  // in the user's units times the gains: beyond these, an entry is an outlier
  Vector row_gain, col_gain;  // empty if there are none
  double kept_share = 1;      // of all entries: observed, and no outlier
};

// Which lines may each be in a unit of its own.
enum class FeatureAxis { kNone, kColumns, kRows };

RobustResult separate(Residuals& data, const MatrixRequest& request, FeatureAxis features);

// Further rows against a fit's right factor and column limits; `size` is that of its entries.
RobustResult separate_new_rows(Residuals& data, const Matrix& right, const Vector& right_limits,
                               double size, bool rows_differ_in_units, double tol);

// One separation's state, in units where a typical entry is 1.
struct Separation {
  Residuals& data;
  const MatrixRequest& request;
  Monitor monitor;
  Random random;

  Matrix left = {}, right = {};
  Limits observed = {};  // entries in each line
  Limits limits = {};
  Trimmed trimmed = {};  // from the last pass
  double size = 1;       // root mean square of the kept entries

  Index rank() const { return left.cols(); }
  double area() const { return double(data.rows) * data.cols; }
  static auto tally(const Matrix& sums, Tally which) {
    return sums.col(sums.cols() - kTallies + which);
  }
  double kept() const { return tally(trimmed.rows, kKept).sum(); }
  // Root mean square of the kept residuals.
  double misfit() const {
    return std::sqrt(tally(trimmed.rows, kEnergy).sum() / std::max(1.0, kept()));
  }
  double unknowns() const { return freedom(data.rows, data.cols, rank(), false, false); }
  // The misfit at which the data count as exact.
  double exact_misfit() const {
    return size * std::max(request.controls.tol / 2, 4 * data.precision);
  }

  void pass(const Approximant& multipliers);
  Factors in_user_units() const;
  bool step() {
    return monitor.step(misfit() / size, [&] { return in_user_units().snapshot(); });
  }
};

// Each returns why its split cannot be trusted, if it has seen a reason.
std::optional<std::string> separate_automatically(Separation& job, FeatureAxis features);
std::optional<std::string> separate_as_published(Separation& job);

// `matrix` with all but the entries beyond the limits set to 0.
template <class T>
void keep_outliers(const MatrixView& matrix, const Limits& limits, T* out);

}  // namespace ff
