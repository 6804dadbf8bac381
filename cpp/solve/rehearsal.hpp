// Rehearsals: solving again on data made from the fit, to see how far away that lands.
#pragma once

#include "solve/estimator.hpp"

namespace ff {

// With `only_if_routine`, gives up as soon as it is not.
Stability perturb_and_refit(Estimator& model, const Minimum& fit, bool only_if_routine);

// Relative to the fit.
struct Uncertainty {
  double error;
  double of_length = 0;  // the part of it that stretches the fit
};

// The error by the multiplier bootstrap (Chatterjee and Bose, Annals of Statistics 2005): refits
// under random weights on the rows. To first order it is the sandwich estimate, so it allows for
// conditioning and for uneven noise, under any loss.
Uncertainty bootstrap_error(Estimator& model, const Minimum& fit, bool is_routine);

// The squared correlation, less that of chance, between data and the predictions of fits that never
// saw them. Nothing, if the fit explains so much that there is no need to ask.
std::optional<double> held_out_skill(Estimator& model, const Minimum& fit);

}  // namespace ff
