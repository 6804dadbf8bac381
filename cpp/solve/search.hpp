// The minima that a model's starts and rivals lead to, and what they say about the best of them.
#pragma once

#include "solve/estimator.hpp"

namespace ff {

class Search {
 public:
  Search(Estimator& model, Minimum first);

  // Lets the first start go on, under the model's present preconditioner.
  void resume();
  // Tries the next row of the table of starts. Returns false if there is none left.
  bool start_again();
  // Whether the best minimum has recurred often enough, or the budget of work is spent.
  bool is_done() const;
  // Descends from the rivals of the best minimum, and from theirs if one of them wins.
  void try_rivals();

  const Minimum& best() const { return minima_[best_]; }
  Recurrence recurrence() const;
  // The distance to the other minima, each discounted by how much less likely it is.
  double spread() const;

 private:
  // Twice the log-likelihood by which the best minimum beats another; and the same in units of
  // its own fluctuation.
  double gain_over(const Minimum& other) const;
  double deficit(const Minimum& other) const;
  double score(const Minimum& minimum) const;
  bool insert(Minimum minimum);
  bool is_same_minimum(const Minimum& other) const;
  int agreeing() const;

  Estimator& model_;
  std::vector<StartRule> rules_;
  std::vector<int> times_;
  size_t turn_ = 0;
  std::vector<Minimum> minima_;
  int starts_ = 1;  // The minima after these came from rivals.
  size_t best_ = 0;
};

// Whether the misfit of the best of that many starts is too small for a wrong local minimum.
bool rules_out_local_minima(Estimator& model, const Minimum& minimum, int starts);

}  // namespace ff
