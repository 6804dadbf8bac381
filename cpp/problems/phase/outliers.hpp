// Telling outliers from noise.
#pragma once

#include "problems/phase/signal.hpp"

namespace ff {

// Resets the weights to the observed rows, less those that dominate.
void set_aside_bright(const Model& model, Signal& signal);

// Sets the signal's `ceiling` if its largest value is piled up, as only clipping makes it.
void find_ceiling(Signal& signal);

// The usual size of a row's misfit, from `fitted`. Noise may be even on amplitudes, even on
// intensities (so larger on dim rows) or in proportion to the signal, and the data show which.
class MisfitScale {
 public:
  MisfitScale(const Model& model, const Signal& signal);

  double level() const { return usual_ / brightness_; }

  // Whether the misfits have heavier tails than noise would give them.
  bool suspicious() const;
  // Geman-McClure weights, for iterative reweighting.
  Buffer<double> soft_weights() const;
  // 1 for the rows to keep, which include those that fit to a relative `leniency`; empty if that
  // is all of them.
  Buffer<double> hard_weights(double leniency = 0) const;

 private:
  // A row's misfit in units of the usual one.
  double excess(Index i) const;

  const Signal& signal_;
  const double* balance_;
  double usual_ = 0, unbalanced_ = 0, brightness_ = 1, bright_slope_ = 0;
  bool dim_side_ = false;
};

}  // namespace ff
