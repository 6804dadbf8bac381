// The rows, or the columns, of a completion model: a Gaussian belief about each line's unknowns
// theta = (factor, offset), and the Gaussian prior that they share.
//
// Entry (i, j) is u_i . w_j + a_i + c_j with w = conj(v), so that the two sides mirror each other.
// Complex numbers are pairs of real unknowns, and a complex entry is two observations.
#pragma once

#include "data/samples.hpp"
#include "kernels/regression.hpp"

namespace ff {

struct Layout {
  Index rank = 0, parts = 1;
  bool has_offset = false;  // whether theta has room for one

  Index factor_size() const { return rank * parts; }
  Index size() const { return (rank + has_offset) * parts; }
};

struct Side {
  bool uses_offset = false;       // if not, the offset in theta stays 0
  bool keeps_covariances = true;  // They take rank / 2 times the room of the means.
  Matrix means;                   // a column for each line
  Matrix covariances;             // packed, likewise; empty after a change of variables
  Vector weights;                 // precision of each line's noise, relative to the common one
  Vector prior_mean;
  Matrix prior_covariance;

  // From the last update; the moments are over the lines that have entries.
  Matrix scores;
  Vector mean;
  Matrix scatter, mean_covariance;
  Matrix usual_covariance;  // of the line that a random entry is in

  Index count() const { return means.cols(); }

  // theta becomes map theta + shift.
  void transform(const Matrix& map, const Vector& shift);
  // Of the means, and of the covariances if there are any.
  void take_moments(const Lines& lines);
  // The prior that makes the beliefs most likely.
  void learn_prior();
};

// What a line of one side is to the regressions of the other: see Regression.
class Features {
 public:
  Features(const Layout& layout, const Side& side, const Side& reader);

  Index stride() const { return stride_; }
  // One padded vector for each part.
  void write(const double* theta, double root_weight, double* out) const;
  template <class T>
  void write_spread(const double* covariance, double weight, T* out) const;

  // For all lines of the side.
  Buffer<double> table(bool weighted) const;
  template <class T>
  Buffer<T> spreads(Index stride) const;

 private:
  struct Source {
    Index index;
    double sign;  // 0 if this number is a constant
  };

  Layout layout_;
  const Side& side_;
  bool reader_offset_;
  Index stride_;
  std::vector<Source> lanes_, spread_;  // each for one part after another
};

Vector pack_symmetric(const Matrix& matrix);
Matrix unpack_symmetric(const double* packed, Index size);

// How much of the other side's uncertainty a regression allows for.
enum class Spread { kNone, kUsual, kOwn };

// Updates the beliefs of `side` from its lines' entries, given those of `other`.
void update_side(const Layout& layout, const Lines& lines, Side& side, const Side& other,
                 double noise, Spread spread, double relaxation = 1);

// The sum over the entries of (y - mean estimate)^2, by line of `side`.
Vector squared_errors(const Layout& layout, const Lines& lines, const Side& side,
                      const Side& other);

// Posterior variances of entries. An index of -1 stands for a new line, drawn from the prior.
void entry_variances(const Layout& layout, const Side& rows, const Side& cols, const Index* i,
                     const Index* j, Index count, double* out);

}  // namespace ff
