// Arguments of the kernels on sampled entries and on residual tiles.
#pragma once

#include <cstdint>

#include "kernels/storage.hpp"

namespace ff {

// Symmetric matrices are stored as their lower triangle, row by row.
constexpr Index triangle(Index size) { return size * (size + 1) / 2; }
constexpr Index packed(Index a, Index b) { return a >= b ? triangle(a) + b : triangle(b) + a; }

// A Bayesian regression for each row, of its entries y on `size` unknowns. Each real part of an
// entry is an observation, whose column gives a feature vector f: f[size + 1] y + f[size] is the
// target, and f[0 .. size) the regressors.
struct Regression {
  Index size;
  const double* features;
  Index feature_stride;
  // The covariance of f[0 .. size], added over an entry's parts: one for each column, or if the
  // stride is 0 one for all, in double precision. May be null.
  const void* spreads;
  Storage spread_storage;
  Index spread_stride;
  const double *prior_precision, *prior_pull;  // the pull is the precision times the mean
  double noise;                                // the variance at weight 1
  double relaxation;                           // the change in the means is multiplied by this
  const double* weights;                       // by row
  double* means;                               // by row; read, then replaced
  double* covariances;                         // by row; may be null
  double* scores;                              // by row: kScores numbers
};
// Over a row's entries: squared errors, posterior variances, and squared changes of the fit.
enum Score { kSquaredError, kVariance, kChange, kScores };

// Of the residuals of a row or a column, those within their limits being kept: the sum of
// log2 min(|r| + limit / kLevelFloor, limit), the number kept and their sum of squares.
enum Tally { kLogSum, kKept, kEnergy, kTallies };
constexpr double kLevelFloor = 256;

// For each row: residuals r = y - own . f over its entries, and the sum of r f.
struct RowResiduals {
  const double *own, *features;  // both of `width`, which the features are padded from
  Index width, feature_stride;
  double* sums;  // by row, of `width`; may be null
  // Optional: only residuals within max(row limit, column limit) count.
  const double *row_limits = nullptr, *column_limits = nullptr;
  bool clip = false;            // the others are clipped rather than dropped
  double* tallies = nullptr;    // by row; optional
  double* residuals = nullptr;  // of all entries from the first row on; optional
};

// Rows of `length` numbers from a dense matrix; `observed`, if given, holds a byte for each.
struct TileSource {
  const char* data;
  const std::uint8_t* observed;
  Index stride, observed_stride, rows, length;
  double gain;
  const double *row_gain, *col_gain;  // optional, together
};

}  // namespace ff
