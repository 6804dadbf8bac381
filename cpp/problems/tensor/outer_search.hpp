// Finds the number of outer products: adds some, lets the spare ones die, and goes on for as long
// as that predicts the held-out entries better.
#pragma once

#include <memory>

#include "problems/tensor/gauss_newton.hpp"
#include "problems/tensor/task.hpp"

namespace ff {

class OuterSearch {
 public:
  // With a `rank`, no more components than that are kept.
  OuterSearch(const TensorTask& task, const PowerTransform& transform, std::optional<Index> rank);

  // The same search, from the beginning.
  OuterSearch afresh() const;

  // Unless `thorough`, it pauses once the gains look like those of a tensor that is no short sum of
  // outer products. It may then be called again.
  void grow(bool thorough);

  // Fits the held-out entries too, and to full accuracy.
  void finish();

  const OuterModel& model() const { return best_; }
  const PowerTransform& transform() const { return transform_; }
  Vector losses() const { return losses_of(best_); }

  bool is_exact() const { return is_exact(best_); }
  // Whether the components stand far above the noise, and some further ones died.
  bool stands_clear() const;
  bool is_complete() const { return is_exact() || (failures_ >= patience() && stands_clear()); }
  // The share of the noise that is really components beyond the given rank. Ask before `finish`.
  double share_beyond_rank() const;
  // How far from an exact fit another one ends after a kick, if it does not come back.
  std::optional<double> rival_distance() const;

 private:
  struct Descent {
    double least_fall;  // of the squared error in an iteration that is not calm
    GaussNewton newton = {};
    int iterations = 0, calm = 0;
  };

  Vector losses_of(const OuterModel& model) const;
  double exact_error(const OuterModel& model) const;
  bool is_exact(const OuterModel& model) const;
  int patience() const;
  double entries_per_fibre() const;
  Index next_count() const;

  bool sweep(OuterModel& model, bool wary, Monitor& monitor) const;
  void explore(OuterModel& model, Index count) const;
  bool prune(OuterModel& model) const;
  bool iterate(OuterModel& model, Descent& descent) const;
  bool try_without(OuterModel& model, const Removal& removal) const;
  bool cut_back(OuterModel& model);
  bool shorten(OuterModel& model) const;
  void settle_and_shorten(OuterModel& model, bool thorough) const;
  void settle(OuterModel& model, double least_fall) const;

  const TensorTask* task_;
  PowerTransform transform_;
  std::optional<Index> rank_;
  std::shared_ptr<const SlicedEntries> entries_;
  OuterModel best_;
  int failures_ = 0;        // attempts in a row that gained nothing
  bool lost_some_ = false;  // of the components that were added last
  double last_gain_ = 0;
  // The least of the trials with spare components, with what chance gave those added back.
  double error_of_wider_ = INFINITY;
};

}  // namespace ff
