// Steps on all factors at once. Where components are nearly parallel, alternating sweeps crawl for
// thousands of iterations, and these do not (Tomasi and Bro, 2005).
#pragma once

#include "problems/tensor/outer_model.hpp"

namespace ff {

// A trust region on the objective of the sweeps, with the priors and the uncertainties held fixed.
// Its problem is solved by truncated conjugate gradients (Steihaug, 1983), preconditioned by the
// slices' own normal matrices, which the last sweep has inverted.
class GaussNewton {
 public:
  // Leaves the model as it is if the step would not lower the objective. Returns the passes over
  // the entries.
  double step(OuterModel& model);

 private:
  double reach_ = 1;  // the squared radius, in units of the squared error
  int most_products_ = 8;
};

}  // namespace ff
