// Variational Bayes alternating least squares. Each regression allows for the uncertainty of the
// other side, which shrinks weak components to nothing; the priors and the noise are learnt from
// the data. On exact data the noise falls to zero and this becomes plain least squares.
#pragma once

#include "problems/completion/side.hpp"
#include "problems/lowrank/factors.hpp"

namespace ff {

// Works on data of about unit size.
class Variational {
 public:
  // Of rank 0.
  Variational(const Samples& samples, bool row_offsets, bool col_offsets);

  Layout layout;
  Side rows, cols;
  double noise = 1;  // variance of a real part

  // From the last sweep: sums over the entries, weighted by their precision.
  double squared_error = 0, variance = 0, change = 0;
  bool error_is_exact = false;  // it was summed entry by entry, without weights

  double weakest = INFINITY;  // the mean square of the last component that `prune` kept

  // Takes an estimate as the means, with priors to match.
  void adopt(const Factors& factors);
  Factors estimate() const;

  // Adds random components that could explain about `share` of a unit variance.
  void grow(Index count, double share, Random& random);
  // Drops the components whose mean square is below `floor`. Returns how many.
  Index prune(double floor);

  // Both sides in turn. Returns the passes over the data.
  double sweep(Spread spread, double relaxation = 1);
  // The over-relaxation that is best for entries at random places.
  double best_relaxation() const;
  Spread cheapest_spread() const;

  void learn_priors();
  // The most likely noise, given the last sweep.
  double likely_noise() const;
  // Lets the noise differ between rows and between columns, as far as the data prove that it does.
  void learn_weights(bool of_rows_too);
  bool has_uneven_noise() const;

  double exact_squared_error() const {
    return squared_errors(layout, samples_.cols, cols, rows).sum();
  }

 private:
  template <class Scalar>
  Index prune_in(double floor);

  const Samples& samples_;
};

}  // namespace ff
