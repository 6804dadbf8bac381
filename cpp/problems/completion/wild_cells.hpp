// Cells that are no measurement at all, such as a sentinel or a slipped decimal point. A cell is
// suspect if it lies far beyond the other values of its feature, and wild if a fit without it does
// not predict it either. Complex data have no suspects.
#pragma once

#include "problems/completion/beliefs.hpp"
#include "solve/verdict.hpp"

namespace ff {

struct WildCell {
  Index row;
  Index col;
  double value;
  double distance;  // from the middle of its feature

  // By how far a fit without it misses it, and the standard deviation of such misses.
  bool is_wild(double miss, double deviation) const;
};

// Covariates with NaN for their suspects. Nothing predicts those, and a gap does little harm.
Matrix without_suspects(Matrix features);

// Among the data themselves, and among new rows.
std::vector<WildCell> find_suspects(const Samples& samples);
std::vector<WildCell> find_suspects(const Samples& samples, const Fences& fences);

// Fits the samples without the suspects, and again if some of those were predicted after all.
// `fit` may change the samples, and returns null to end the search. Returns the wild cells.
std::vector<WildCell> fit_without_wild_cells(Samples& samples, std::vector<WildCell> suspects,
                                             const std::function<const Beliefs*(Samples&)>& fit);

void mention_wild_cells(Index count, Report& report);

}  // namespace ff
