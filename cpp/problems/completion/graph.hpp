// The pattern of the entries as a bipartite graph, with a vertex for each row and each column.
#pragma once

#include "data/samples.hpp"

namespace ff {

// A line with no more entries than unknowns can be fitted whatever the rest, so it checks nothing.
// The core is what is left once such lines are peeled off, again and again (Seidman, Social
// Networks 5, 1983).
struct PatternCore {
  PatternCore(const Samples& samples, Index unknowns);

  // The degrees of freedom of a matrix with that many unknowns a line, on the core.
  double freedom() const { return double(unknowns) * std::max<Index>(0, rows + cols - unknowns); }

  Index unknowns;
  std::vector<Index> degrees;  // rows first; 0 for a line that was peeled off
  Index rows;
  Index cols;
  Index entries;
};

// The groups of lines that entries link, and that hold enough of them to have a fit of their own.
Index count_islands(const Samples& samples, Index rank);

// Whether a random walk on the core soon forgets where it began, as it does among entries at random
// places, and does not in a band or among barely linked blocks.
bool mixes_quickly(const Samples& samples, const PatternCore& core, Random random);

}  // namespace ff
