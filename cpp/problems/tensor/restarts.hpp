// Where entries are few or weakly linked, a fit with some misfit may be a wrong local minimum, or
// one of several, and the held-out entries are too like the others to show it. Fresh starts do.
#pragma once

#include "problems/tensor/outer_search.hpp"
#include "solve/evidence.hpp"

namespace ff {

// Replaces `best` by any search that does better, and records what the searches have shown.
void restart_if_in_doubt(OuterSearch& best, const TensorTask& task, Evidence& evidence);

}  // namespace ff
