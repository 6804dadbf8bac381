// Variational Bayes alternating least squares (Lim and Teh, KDD Cup 2007; Ilin and Raiko, JMLR 11,
// 2010). The lines are believed independent, and the objective is the free energy
//   F = -E log p(entries | lines) + KL(beliefs | priors),
// in which entry (i, j) has the variance noise / (rows.weights[i] cols.weights[j]). Each regression
// allows for the uncertainty of the other side, which shrinks weak components to nothing. On exact
// data the noise falls to zero and this becomes plain least squares.
#pragma once

#include "problems/completion/side.hpp"
#include "problems/lowrank/factors.hpp"

namespace ff {

// The mean square of a component that is lost in the rounding of data of unit size.
constexpr double kVanished = 1e-28;

// Covariances of this size keep seven digits beside data of unit size.
constexpr double kRoundingNoise = 1e-9;

// Works on data of about unit size.
class Variational {
 public:
  // Of rank 0.
  Variational(const Samples& samples, bool row_offsets, bool col_offsets);

  Layout layout;
  Side rows;
  Side cols;
  double noise = 1;  // variance of a real part

  // From the last step. The first three are sums over the entries, weighted by their precision.
  double squared_error = 0;
  double variance = 0;
  double change = 0;
  double free_energy = INFINITY;
  bool error_is_exact = false;  // it was summed entry by entry, without weights

  double weakest = INFINITY;  // the mean square of the last component that `prune` kept

  Side& long_side() { return rows.count() >= cols.count() ? rows : cols; }
  Side& short_side() { return rows.count() >= cols.count() ? cols : rows; }
  const Side& long_side() const { return rows.count() >= cols.count() ? rows : cols; }
  const Side& short_side() const { return other(long_side()); }
  const Side& other(const Side& side) const { return &side == &rows ? cols : rows; }
  const Lines& lines_of(const Side& side) const {
    return &side == &rows ? samples_->rows : samples_->cols;
  }

  // Takes an estimate as the means, with priors to match.
  void adopt(const Factors& factors);
  Factors estimate() const;

  // Adds random components that could explain about `share` of a unit variance.
  void grow(Index count, double share, Random& random);
  // Drops the components whose mean square is below `floor`, and returns how many. If it drops any,
  // or the factors have become nearly parallel, it changes the basis and loses the covariances.
  Index prune(double floor);
  bool has_covariances() const { return rows.covariances.cols() && cols.covariances.cols(); }

  // The regressions of one side; see `update_side`.
  void update(Side& side, Spread spread, double relaxation = 1, Matrix* gradients = nullptr,
              bool allows_single = false);
  // Takes the sums of a step from the side that was updated last. This and the next two return
  // their passes over the data.
  double measure(const Side& side);
  // Both sides in turn.
  double sweep(Spread spread, double relaxation = 1, bool allows_single = false);

  // What it takes to undo a sweep. `return_to` leaves a free energy no higher than it was at the
  // mark, if `safe_noise` is the `expected_noise` of that time.
  struct Mark {
    Side cols;
    Matrix row_means;
    double squared_error;
  };
  Mark mark() const;
  double return_to(const Mark& mark, double safe_noise);

  // The over-relaxation that is best for entries at random places.
  double best_relaxation() const;
  Spread cheapest_spread() const;

  // Returns how far that may have raised the free energy, which only the slopes of a trend can do.
  double learn_priors();
  bool has_trend() const { return rows.trend || cols.trend; }
  // The noise that is best for the present beliefs, and a leap to where that would lead.
  double expected_noise() const;
  double likely_noise() const;
  // Lets the noise differ between the lines of a side, as far as the data prove that it does.
  void learn_weights(Side& side);
  bool has_uneven_noise() const;

  // The effective number of them.
  double parameters() const { return variance / noise; }
  // Of the estimate of an entry, over the whole matrix.
  double mean_variance() const;
  // From here on the free energy is mostly the rounding of covariances, and the squared error is
  // the better measure of progress.
  bool is_near_rounding() const { return noise < kRoundingNoise; }

  double exact_squared_error() const {
    return squared_errors(layout, samples_->cols, cols, rows).sum();
  }

 private:
  template <class Scalar>
  Index prune_in(double floor);

  const Samples* samples_;
  // Of the rows and of the columns, once they are needed. Copies of the model share them.
  std::shared_ptr<const LengthClasses> classes_[2];
};

}  // namespace ff
