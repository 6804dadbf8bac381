// One attempt at the object: reflections, then descents and revisions until they gain nothing. It
// goes in stages of similar cost, so that several can advance side by side.
#pragma once

#include "problems/single_pattern/refinement.hpp"
#include "problems/single_pattern/shrinkwrap.hpp"

namespace ff::single_pattern {

// A stage that leaves more than this share of the misfit has gained nothing worth another.
constexpr double kStalled = 0.97;

class Attempt {
 public:
  // From random phases.
  Attempt(const Pattern& pattern, const Schedule& schedule, Random random, const Reach& reach);
  // From an estimate, after that many cycles of reflections on its support.
  Attempt(const Pattern& pattern, Estimate given, int cycles, const Reach& reach);
  Attempt(const Attempt&) = delete;

  bool finished() const { return finished_; }
  // One cycle of reflections, or one descent and revision.
  void advance();

  const Estimate& estimate() const { return estimate_; }
  // The passes made since the last call.
  double take_passes() { return std::exchange(passes_, 0) + refinement_.take_passes(); }

 private:
  void reflect();
  void refine();

  Wave<float> wave_;
  std::optional<ShrinkWrap> shrinkwrap_;
  Refinement refinement_;
  Reach reach_;
  Estimate estimate_;
  double misfit_to_beat_;
  int descents_ = 0;
  bool finished_ = false;
  double passes_ = 0;
};

}  // namespace ff::single_pattern
