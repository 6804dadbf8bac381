// Tensor completion: a sum of outer products or a separable Gaussian field, of the values or of a
// transform of them, whichever predicts held-out entries best.
#pragma once

#include "problems/tensor/outer_model.hpp"
#include "problems/tensor/separable.hpp"
#include "solve/verdict.hpp"

namespace ff {

// All but the report and `noise_std` are on the modelled scale.
struct TensorResult {
  Report report;
  PowerTransform transform;
  double noise = 0;            // a variance
  double noise_std = 0;        // on the user's scale
  double unseen_variance = 0;  // the part of the noise that is components beyond a given rank

  // One of the two models.
  std::optional<OuterBeliefs> outer;
  std::optional<SeparablePrior> prior;
  Vector dense;  // with the prior: the estimate in row-major order

  // The held-out entries are the last ones. These are their errors before they were fitted, and for
  // the outer products their expected squares. They calibrate the error bars.
  Vector held_out_errors, held_out_variances;

  std::vector<std::int32_t> rejected;  // the slices of each wild cell

  // The estimate, on the user's scale.
  Vector values(const Cells& cells) const;
};

// Reorders the entries, and drops the wild ones. With a `rank`, it fits that many outer products to
// the values as they are.
TensorResult complete_tensor(TensorEntries& entries, std::optional<Index> rank,
                             const Controls& controls);

}  // namespace ff
