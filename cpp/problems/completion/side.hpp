// The rows, or the columns, of a completion model: a Gaussian belief about each line's unknowns
// theta = (factor, offset), and the Gaussian prior that they share.
//
// Entry (i, j) is u_i . w_j + a_i + c_j with w = conj(v), so that the two sides mirror each other.
// Complex numbers are pairs of real unknowns, and a complex entry is two observations.
#pragma once

#include "data/samples.hpp"
#include "kernels/regression.hpp"
#include "problems/completion/length_classes.hpp"
#include "problems/completion/noise_levels.hpp"
#include "problems/completion/trend.hpp"

namespace ff {

// A few lines, or equal ones, say little about how far the next may stray. So a prior that is taken
// from given factors is widened by this share of their mean square.
constexpr double kPriorMargin = 1e-3;

struct Layout {
  Index rank = 0;
  Index parts = 1;
  bool has_offset = false;  // whether theta has room for one

  Index factor_size() const { return rank * parts; }
  Index size() const { return (rank + has_offset) * parts; }
};

// Over some lines that have entries: of 1, of theta less its prior mean, and of that one's expected
// outer product.
struct ResidualSums {
  double count = 0;
  Vector first;
  Matrix second;
};

// Lines that lack about the same share of their features, and so have one wider prior.
struct Tier {
  std::vector<Index> lines;
  Matrix precision;
  ResidualSums sums;

  Index size() const { return std::ssize(lines); }
};

struct Side {
  bool uses_offset = false;       // if not, the offset in theta stays 0
  bool keeps_covariances = true;  // They take rank / 2 times the room of the means.
  Matrix means;                   // a column for each line
  Matrix covariances;             // packed, likewise; empty after a change of variables
  Vector weights;                 // precision of each line's noise, relative to the common one
  Vector prior_mean;
  Matrix prior_covariance;
  std::optional<Trend> trend;  // shifts each line's prior mean, if the lines have features
  NoiseLevels levels;          // that the weights were drawn from

  // From the last update; the moments are over the lines that have entries.
  bool is_at_optimum = false;  // the means are those of the regressions, with no relaxation
  Matrix prior_precision;
  std::vector<Tier> tiers;
  ResidualSums informed;  // with a trend: of the lines in no tier
  Matrix scores;
  Vector mean;
  Matrix scatter;
  Matrix mean_covariance;
  Matrix usual_covariance;  // of the line that a random entry is in

  Index count() const { return means.cols(); }

  // theta becomes map theta + shift.
  void transform(const Matrix& map, const Vector& shift);
  // Of the means, and of the covariances if there are any.
  void take_moments(const Lines& lines);
  // The prior that makes the beliefs most likely.
  void learn_prior(const Lines& lines);
  void refresh_precision();
  // Of the means from the prior ones, a column for each line.
  Matrix residuals() const;
  void take_residuals(const Lines& lines);
  // Each line's prior precision times its column of these.
  Matrix times_precision(const Matrix& vectors) const;

  // From the last update: the Kullback-Leibler divergence of the beliefs from the prior, and each
  // line's squared error against what that noise would leave.
  double divergence(const Lines& lines) const;
  ChiSquares misfits(const Lines& lines, double noise) const;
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
  Buffer<float> single_table() const;  // weighted; see `Regression::single_features`
  template <class T>
  Buffer<T> spreads(Index stride) const;
  // The weighted sum of f f^T over the regressors.
  Matrix gram() const;

 private:
  struct Source {
    Index index;
    double sign;  // 0 if this number is a constant
  };

  Layout layout_;
  const Side& side_;
  bool reader_offset_;
  Index stride_;
  // Each for one part after another.
  std::vector<Source> lanes_;
  std::vector<Source> spread_;
};

Vector pack_symmetric(const Matrix& matrix);
Matrix unpack_symmetric(const double* packed, Index size);

// Of a Hermitian matrix >= 0, in units of its diagonal. Rows of zeros stay so.
template <class Scalar>
MatrixOf<Scalar> pseudo_inverse(const MatrixOf<Scalar>& matrix);

// The means of `count` lines, from a column-major factor and from offsets, which may be empty.
Matrix line_means(const Layout& layout, const Vector& factor, const Vector& offset, Index count,
                  bool conjugate);

// How much of the other side's uncertainty a regression allows for.
enum class Spread { kNone, kUsual, kByLength, kOwn };

// What makes the regressions of a large problem quicker.
struct Shortcuts {
  bool allows_single = false;              // precision, in the sums over the entries
  const LengthClasses* classes = nullptr;  // of the other side, for Spread::kByLength
};

// Updates the beliefs of `side` from its lines' entries, given those of `other`. See `Regression`
// for the gradients.
void update_side(const Layout& layout, const Lines& lines, Side& side, const Side& other,
                 double noise, Spread spread, double relaxation = 1, Matrix* gradients = nullptr,
                 const Shortcuts& shortcuts = {});

// The sum over the entries of (y - mean estimate)^2, by line of `side`.
Vector squared_errors(const Layout& layout, const Lines& lines, const Side& side,
                      const Side& other);

}  // namespace ff
