// Independent starts, side by side on the cores, until enough of them agree or they run out; then
// the best answer that can be made of them.
#pragma once

#include <deque>

#include "optimize/monitor.hpp"
#include "problems/single_pattern/arrivals.hpp"
#include "problems/single_pattern/attempt.hpp"

namespace ff::single_pattern {

class Search {
 public:
  // An estimate as the user's callback is to see it.
  using Presenter = std::function<Vector(const Estimate&)>;

  Search(const Pattern& pattern, Monitor& monitor, Presenter present)
      : pattern_(pattern), monitor_(monitor), present_(std::move(present)), arrivals_(pattern) {}

  // Returns the answer. `init`, if given, is the first start.
  Estimate run(std::optional<Estimate> init, Random random);

  const Arrivals& arrivals() const { return arrivals_; }

 private:
  void run_round(std::optional<Estimate> init, Random& random);
  // Reflections on its own support, and descent again, replace each end that they improve.
  void shake(std::vector<Arrival>& ends, const Estimate* to_beat);
  Schedule schedule_of(int start) const;
  // An attempt from `start` replaces the answer if it is better. Returns whether by much.
  bool improve(Estimate& answer, Estimate start, int cycles);
  Estimate polished(Estimate answer);
  void advance_to_the_end(std::deque<Attempt>& attempts, const Estimate* to_beat);

  const Pattern& pattern_;
  Monitor& monitor_;
  Presenter present_;
  Arrivals arrivals_;
};

}  // namespace ff::single_pattern
