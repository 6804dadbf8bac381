// Rehearsals: solving again on data made from the fit, to see how far away that lands.
#pragma once

#include "solve/estimator.hpp"

namespace ff {

// With `only_if_routine`, gives up as soon as it is not.
Stability perturb_and_refit(Estimator& model, const Minimum& fit, bool only_if_routine);

// Relative to the fit.
struct FitError {
  double error;
  double of_length = 0;  // the part of it that stretches the fit
};

// The error by the delete-d jackknife (Shao and Wu, Annals of Statistics 1989): refits without a
// random share of the rows. To first order it is the sandwich estimate, so it allows for
// conditioning and for uneven noise under any loss; and it sees rows that the fit leans on alone.
FitError jackknife_error(Estimator& model, const Minimum& fit, bool is_routine);

// The squared correlation, less that of chance, between data and the predictions of fits that never
// saw them. Nothing, if the fit explains so much that there is no need to ask.
std::optional<double> held_out_skill(Estimator& model, const Minimum& fit);

}  // namespace ff
