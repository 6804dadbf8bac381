// The published descents on the factors of a matrix, for any data term.
#pragma once

#include "problems/lowrank/factors.hpp"

namespace ff {

// For a loss whose gradient in the matrix is E, with E near the error itself: sets the gradient's
// left to E right and its right to E^H left. For a positive semidefinite matrix only left is read.
using DataTerm = std::function<Misfit(const Factors& at, Factors& gradient, double& loss)>;

struct FactoredProblem {
  DataTerm term;
  bool psd;
  double precision;
  Goal goal;
  std::function<Factors(Factors)> to_user;
  std::function<bool(const Factors&, double residual)> is_answer = {};  // optional; stops early
};

// Runs "gd", "regularized-gd", "projected-gd", "scaled-gd", "perturbed-gd" or "trust-region" from
// `factors`, in place. Steps are in units of 1 / `top`, the largest singular value at the start.
Misfit descend_on_factors(const FactoredProblem& problem, const Method& method, double top,
                          Factors& factors, Monitor& monitor, Random random);

// The factors to start from, by the request, and the largest singular value of the spectral ones.
// `unit` is the user's value that is 1 here.
Factors starting_factors(const MatrixRequest& request, Factors spectral, double unit,
                         Random& random, double& top);

// Both factors as one vector, or the left alone if `psd`; and back into factors of the right shape.
Vector join(const Factors& factors, bool psd);
void split(const Vector& x, bool psd, Factors& factors);

}  // namespace ff
