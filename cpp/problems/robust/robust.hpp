// Robust PCA: a matrix as low rank plus outliers, plus noise. Results are in the user's units,
// orientation and field.
#pragma once

#include <variant>

#include "data/residuals.hpp"
#include "problems/lowrank/factors.hpp"

namespace ff {

struct RobustRequest : MatrixRequest {
  bool video = false;  // what comes and goes in a part of the columns is outliers, not signal
};

// Standard deviations, as terms rows(i, k) * cols(j, k) whose squares add up. The last term is the
// noise of entry (i, j), and the others are the error of its estimate. Each matrix has one more
// line at its end, for a row or a column that the fit has never seen.
struct SplitBars {
  Matrix rows, cols;
};

// What a low-rank fit needs, beside its right factor, to split further rows. A complex column
// counts as two real ones.
struct LowRankModel {
  Vector col_gain;    // brings the columns to one unit, which is that of the next three
  Vector col_limits;  // beyond its own and its row's limit, an entry is an outlier
  double widest_row_limit = 0;
  double size = 1;  // of an entry
  bool rows_differ_in_units = false;
  Matrix left_metric;  // the inverse Gram matrix of the left factor, which gives leverages
};

// What a table of no low rank needs for that: each column is centre + scale * (a draw with this
// covariance).
struct TableModel {
  Vector centre, scale;
  Matrix covariance;
};

struct RobustResult : MatrixResult {
  Outliers outliers;  // data minus estimate; a complex value is two numbers
  SplitBars bars;
  Vector col_noise;
  bool has_gaps = false;
  std::variant<LowRankModel, TableModel> model;
};

RobustResult separate(Residuals& data, const RobustRequest& request);

// Further rows, against a fit's right factor, which is all that is read of `fit`. Of the error bars
// only those of the rows are given.
RobustResult separate_new_rows(Residuals& data, const Factors& fit, const LowRankModel& model,
                               double tol);
RobustResult separate_new_rows(Residuals& data, const Factors& fit, const TableModel& model);

// `matrix` with all but the entries among the largest `fraction` of both their lines set to 0.
void hard_threshold(const MatrixView& matrix, double fraction, void* out);

}  // namespace ff
