#include "optimize/monitor.hpp"

#include <cmath>

#include "runtime/team.hpp"

namespace ff {

Monitor Monitor::aside(Index max_iter) {
  Monitor side(*controls_);
  side.limit_ = max_iter;
  side.parent_ = this;
  return side;
}

bool Monitor::step(double residual, const Snapshot& snapshot) {
  checkpoint();
  if (!std::isfinite(residual)) residual = history_.empty() ? 1 : history_.back();
  history_.push_back(residual);
  if (parent_) return !halted();
  if (Progress* progress = controls_->progress) {
    progress->count = iterations();
    progress->residual = residual;
  }
  if (controls_->callback && controls_->callback(iterations(), residual, snapshot())) {
    halt_ = Halt::kStopped;
  }
  return !halted();
}

void Monitor::count_passes(double passes) {
  passes_ += passes;
  if (parent_) parent_->count_passes(passes);
}

bool Monitor::may_continue() {
  if (!halted() && iterations() >= limit_) halt_ = Halt::kMaxIter;
  return !halted();
}

}  // namespace ff
