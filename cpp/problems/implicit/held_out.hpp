// Some clicks of some users, kept from the fit so that its ranking of them can be scored.
#pragma once

#include "problems/implicit/weighted_als.hpp"
#include "solve/lead.hpp"

namespace ff {

struct RankingScore {
  // For each user, a normalised discounted cumulative gain (Jarvelin and Kekalainen, 2002) of the
  // held-out clicks. The discount is smooth, which makes comparisons less noisy than a cut-off.
  Vector gains;
  double skill = 0;   // the lead over a random order, less what chance could give
  double recall = 0;  // the share of a user's held-out clicks that are in the first ten places
};

class HeldOutClicks {
 public:
  HeldOutClicks(const Clicks& clicks, Random& random);

  // Sets the strengths of the held-out clicks to 0.
  void hide(Clicks& clicks) const;

  RankingScore score(const WeightedAls& model, const Clicks& clicks) const;

 private:
  struct User {
    Index index;
    std::vector<std::int32_t> items;  // those held out
  };

  std::vector<User> users_;
  std::vector<Index> by_user_, by_item_;  // where the held-out clicks are in each order
};

}  // namespace ff
