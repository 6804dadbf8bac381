// Arguments of the kernels of completion: the regressions of a sweep, and the projections of its
// second-order steps.
#pragma once

#include "kernels/table.hpp"

namespace ff {

constexpr Index kSingleStride = 16;
constexpr Index kMostSingleUnknowns = kSingleStride - 2;
constexpr Index kSpreadClasses = 16;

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
  const double* prior_precision;
  const std::int32_t* precision_choices;  // by row, if there are several precisions; else null
  const double* prior_pull;               // the precision times the mean
  Index pull_stride;                      // from one row's to the next; 0 if they share one
  double noise;                           // the variance at weight 1
  double relaxation;                      // the change in the means is multiplied by this

  // By row.
  const double* weights;
  double* means;        // read, then replaced
  double* covariances;  // may be null
  double* gradients;    // of half the penalised squared error, before the change; may be null
  double* scores;       // kScores numbers

  // For a tensor, in place of `features`: an entry's regressors are the products of its factors on
  // all other axes, and its target is its value.
  const OuterProducts* products = nullptr;
  Index own_axis = 0;

  // For real entries, in place of `features`, with kSingleStride. Products are then summed in
  // single precision.
  const float* single_features = nullptr;
  // By row, its entries in each of kSpreadClasses classes of columns. The spreads are then one for
  // each class, in double precision.
  const float* class_counts = nullptr;
};

enum Score {
  // Sums over the row's entries.
  kSquaredError,
  kVariance,  // of the fitted values
  kChange,    // squared, of the fitted values
  // The log determinant of the row's covariance.
  kLogVolume,
  // The row's covariance is this times the inverse of its normal matrix. It is the row's noise,
  // unless that is lost in rounding.
  kRidge,
  kScores
};

// A row's observations have the regressors f for its own unknowns, and g for those of their
// columns. With the f as the rows of F, and its normal matrix A, the row absorbs the part
// F A^-1 F^T s of any change s in its fitted values. Vectors are padded to `stride`.
struct Elimination {
  Index size;
  Index stride;
  const double* column_features;  // f, by column and part
  const double* row_features;     // g, by row and part
  const double* covariances;      // by row
  const double* scores;           // by row
};

// Changes s = g . moves[column] + shocks[observation], to which each row responds with
// t = A^-1 (F^T s + responses[row]).
struct Disturbance {
  const double* moves;   // padded with zeros
  const double* shocks;  // from the first row on; may be null
  double* responses;     // by row, of `size`; read, then replaced by t; may be null
  double* sums;          // by column: g (s - f . t) is added
};

// The same map, from moves to sums, as a matrix: a column-major block of size^2 numbers for each
// pair of columns j >= k, at packed(j, k). Only those with j % period == phase are added to.
struct ColumnPairs {
  Index phase;
  Index period;
  double* blocks;
};

}  // namespace ff
