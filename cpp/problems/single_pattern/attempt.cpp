#include "problems/single_pattern/attempt.hpp"

namespace ff::single_pattern {
namespace {

constexpr int kMostDescents = 30;  // A support that creeps takes about ten.

}  // namespace

Attempt::Attempt(const Pattern& pattern, const Schedule& schedule, Random random,
                 const Reach& reach)
    : Attempt(pattern, Estimate(), 0, reach) {
  shrinkwrap_.emplace(pattern, wave_, schedule, random);
}

Attempt::Attempt(const Pattern& pattern, Estimate given, int cycles, const Reach& reach)
    : wave_(pattern.grid),
      refinement_(pattern, wave_),
      reach_(reach),
      estimate_(std::move(given)),
      misfit_to_beat_(estimate_.misfit) {
  if (cycles > 0) shrinkwrap_.emplace(pattern, wave_, cycles, estimate_);
}

void Attempt::advance() {
  if (shrinkwrap_) {
    reflect();
  } else {
    refine();
  }
}

void Attempt::reflect() {
  estimate_ = shrinkwrap_->cycle();
  passes_ += ShrinkWrap::kPassesPerCycle;
  misfit_to_beat_ = 1;
  if (shrinkwrap_->finished()) shrinkwrap_.reset();
}

void Attempt::refine() {
  refinement_.descend(estimate_, reach_);
  refinement_.revise_background(estimate_);
  refinement_.revise_support(estimate_);
  ++descents_;
  const bool stalled = !(estimate_.misfit < kStalled * misfit_to_beat_);
  finished_ = stalled || descents_ == kMostDescents || estimate_.misfit <= reach_.misfit;
  misfit_to_beat_ = estimate_.misfit;
}

}  // namespace ff::single_pattern
