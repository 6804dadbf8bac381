// What the residuals of a fit say about its error.
#pragma once

#include "optimize/monitor.hpp"
#include "problems/single_pattern/pattern.hpp"

namespace ff::single_pattern {

class Residuals {
 public:
  Residuals(const Pattern& pattern, const Estimate& estimate);

  // The relative error that noise of their size causes: how far the answer moves when it is fitted
  // to its own pattern plus the residuals with random signs (the wild bootstrap; Wu, Annals of
  // Statistics 14, 1986).
  double noise_error(Monitor& monitor, Random& random) const;
  // The relative error in the modes of the support whose patterns lie almost wholly in the gaps, as
  // behind a beam stop (Thibault et al., Acta Crystallographica A 62, 2006). Descent hardly moves
  // them, so neither the starts nor the bootstrap would show it.
  double hidden_error(Monitor& monitor) const;
  // The part of the misfit that neighbouring pixels share. Noise has none, so it is a fault of the
  // model, such as partial coherence or a faint part outside the support.
  double systematic_misfit() const;
  // The share of the amplitudes' variance that the fit explains, allowing for its unknowns.
  double skill() const;

 private:
  const Pattern& pattern_;
  const Estimate& estimate_;
  std::vector<double> residuals_;  // measured less modelled amplitude at each place; 0 in gaps
};

}  // namespace ff::single_pattern
