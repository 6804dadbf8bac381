// The error of a split, to first order. With L = A Q^T for orthonormal Q, row i of A is a
// regression on the rows of Q where it keeps an entry, of covariance noise * G^-1 for their Gram
// matrix G. Its mean diagonal times the leverage |Q_j|^2 is that row's part in the variance of
// entry (i, j), and the columns add theirs likewise.
#pragma once

#include "problems/robust/separation.hpp"

namespace ff {

// Of the lines on one axis.
struct LineErrors {
  Vector leverage;
  Vector noise;     // the variance of an entry
  Vector variance;  // of the line's coefficients, on average
  double prior;     // the same, for a line of which nothing is known
};

// Of rows that were regressed on a fit's right factor. `passes` counts the pass that this may take.
LineErrors new_row_errors(const Split& split, const LowRankModel& model, const Outliers& outliers,
                          double& passes);

struct Uncertainty {
  LineErrors rows, cols;
  double unexplained = 0;  // a further squared error, spread over the matrix by leverage

  Uncertainty(const Separation& job, const Outliers& outliers);

  const LineErrors& of(Axis axis) const { return axis == Axis::kRows ? rows : cols; }
  double squared_error() const {
    return rows.variance.sum() * rank_ + cols.variance.sum() * rank_ + unexplained;
  }

  SplitBars in_user_units(const Residuals& data) const;

 private:
  Index rank_;
};

// The user's SplitBars::rows.
Matrix sample_bars(const Residuals& data, const LineErrors& samples);

}  // namespace ff
