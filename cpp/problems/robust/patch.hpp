// The test that outliers lie at random places. A patch is a set of rows and columns that meet
// mostly in outliers; a fit by medians cannot see a component that lives there.
#pragma once

#include "problems/robust/separation.hpp"

namespace ff {

struct DensePatch {
  Index rows, cols;
  double reach;      // a limit that would keep most of its entries, without the lines' gains
  double coherence;  // the share of them whose signs a matrix of rank one explains, beyond chance
};

// The patch with the most coherence, of those that chance does not explain.
std::optional<DensePatch> find_patch(const Separation& job, const Outliers& outliers);

}  // namespace ff
