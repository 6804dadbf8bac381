// Choosing the rank in robust PCA: when to search for more components, and which of them to take.
#pragma once

#include "problems/robust/step.hpp"

namespace ff {

class Growth {
 public:
  Growth(Separation& job, Stepper& stepper);

  bool is_worth_a_search() const;
  void begin_search();
  void drop_search() { search_.reset(); }
  ComponentSearch* search() { return search_ ? &*search_ : nullptr; }
  bool search_is_complete() const { return search_->rounds() == 4; }

  // What stands out in a few lines may be their outliers, not yet told from noise.
  bool found_only_a_few_lines() const;

  // Ends the search. With `last_chance`, a rank that the user gave is filled up regardless.
  void add_components(bool last_chance);

  // The residuals have changed in kind, so a search that failed may now succeed.
  void forget_failure() { fruitless_level_ = INFINITY; }

  // The rest is correlated noise, as in video.
  bool met_real_noise() const { return real_noise_; }
  // The last search saw a component that it did not take.
  bool left_structure() const { return left_structure_; }
  // Components were added that the data do not show, so they must not be pruned.
  bool was_forced() const { return forced_; }

 private:
  Index smaller_side() const { return std::min(job_.data.rows, job_.data.cols); }
  bool is_endless_tail(const ComponentSearch::Candidates& found);
  std::vector<Index> choose(bool last_chance);
  bool is_signal(Index candidate) const;
  bool has_wide_limits() const { return stepper_.least_limit > job_.least_limit; }

  Separation& job_;
  Stepper& stepper_;
  const Index most_;
  Index width_;
  std::optional<ComponentSearch> search_;
  double fruitless_level_ = INFINITY;
  Index rank_at_last_search_ = -1;
  int searches_ = 0, fading_searches_ = 0;
  bool real_noise_ = false, forced_ = false, left_structure_ = false;
};

// The share of the kept residuals' energy that is in components beyond the rank of a finished fit.
double share_of_further_components(Separation job);

}  // namespace ff
