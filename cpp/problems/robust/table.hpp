// A narrow table of no low rank: its full covariance, with single cells as outliers.
#pragma once

#include "problems/robust/separation.hpp"

namespace ff {

// Whether the data have the shape of a table, and this finished fit shows that low rank fails them.
bool may_be_a_table(const Separation& job, bool is_doubted);

// Nothing, if the table's own fit cannot be trusted.
std::optional<RobustResult> separate_table(const Separation& job);

}  // namespace ff
