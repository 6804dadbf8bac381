#include "optimize/lbfgs.hpp"

#include <cmath>

namespace ff {
namespace {

// A well-conditioned descent ends within `kShortRun` iterations, and gains nothing from more than
// the goal's few pairs. A longer one keeps them all, up to `kMostNumbers`, and so turns into full
// BFGS, which ends in a multiple of the dimension whatever the conditioning.
constexpr Index kShortRun = 30;
constexpr Index kMostNumbers = 1 << 17;
constexpr Index kMostPairsPerUnknown = 2;
constexpr double kSufficientDecrease = 1e-4;  // Armijo's constant
constexpr Index kMaxBacktracks = 20;
constexpr double kShortestCut = 0.1;     // the usual safeguard of an interpolated step
constexpr double kLossRounding = 1e-13;  // the relative error of a long sum of doubles
constexpr double kLastOverNext = 10;     // how fast the gains of a well-conditioned descent fall

}  // namespace

bool Lbfgs::tell(const Value& value) {
  const bool first = !evaluated_;
  const double gain = value_.loss - value.loss;
  if (!first && !(gain >= -kSufficientDecrease * step_ * slope_)) {
    // The minimum of the parabola through both values, kept within bounds.
    const double best = -slope_ * step_ / (2 * (-gain - slope_ * step_));
    step_ *= std::isfinite(best) ? std::clamp(best, kShortestCut, 0.5) : kShortestCut;
    if (++backtracks_ > kMaxBacktracks || -slope_ * step_ < kLossRounding * value_.loss)
      ending_ = Ending::kSettled;
    combine(trial_, 1, x_, step_, direction_);
    return false;
  }
  if (!first) remember();
  x_.swap(trial_);
  gradient_.swap(trial_gradient_);
  value_ = value;
  evaluated_ = true;
  iterations_ += !first;
  if (value.residual <= goal_.residual) {
    ending_ = Ending::kExact;
    return !first;
  }
  aim();
  // Both the last gain and the next are negligible beside the loss that noise explains.
  const double negligible = square(goal_.patience) * goal_.crowding * value.loss;
  calm_ = !first && -slope_ <= 2 * negligible && gain <= kLastOverNext * negligible ? calm_ + 1 : 0;
  if (calm_ >= 2 || !(slope_ < 0)) {
    ending_ = Ending::kSettled;
  } else if (iterations_ >= goal_.iterations) {
    ending_ = Ending::kOutOfSteps;
  }
  return !first;
}

void Lbfgs::remember() {
  const Index size = x_.size();
  const Index most = iterations_ < kShortRun
                         ? goal_.memory
                         : std::min(kMostPairsPerUnknown * size, kMostNumbers / size);
  Pair pair;
  if (std::ssize(pairs_) >= std::max(goal_.memory, most)) {
    pair = std::move(pairs_.front());
    pairs_.pop_front();
  }
  combine(pair.step, 1, trial_, -1, x_);
  combine(pair.change, 1, trial_gradient_, -1, gradient_);
  pair.curvature = dot(pair.step, pair.change);
  const double change = dot(pair.change, pair.change);
  if (pair.curvature > 0 && change > 0) {
    scale_ = pair.curvature / change;
    pairs_.push_back(std::move(pair));
  } else {  // The loss bends down here, so be bolder.
    scale_ *= 2;
  }
}

// The two-loop recursion.
void Lbfgs::aim() {
  std::vector<double> weights(pairs_.size());
  combine(direction_, -1, gradient_, 0, gradient_);
  for (Index i = std::ssize(pairs_) - 1; i >= 0; --i) {
    weights[i] = dot(pairs_[i].step, direction_) / pairs_[i].curvature;
    combine(direction_, 1, direction_, -weights[i], pairs_[i].change);
  }
  combine(direction_, scale_, direction_, 0, direction_);
  for (size_t i = 0; i < pairs_.size(); ++i) {
    const double back = dot(pairs_[i].change, direction_) / pairs_[i].curvature;
    combine(direction_, 1, direction_, weights[i] - back, pairs_[i].step);
  }
  slope_ = dot(direction_, gradient_);
  step_ = 1;
  backtracks_ = 0;
  combine(trial_, 1, x_, 1, direction_);
}

void Lbfgs::reopen() {
  if (evaluated_) trial_.swap(x_);
  evaluated_ = false;
  ending_ = Ending::kRunning;
}

Value minimize(const Objective& objective, Vector& x, double scale, const Goal& goal,
               Monitor& monitor, const Observer& observer, const Sharpener& sharpen) {
  Lbfgs lbfgs(std::move(x), scale, goal);
  do {
    const bool moved = lbfgs.tell(objective(lbfgs.trial(), lbfgs.gradient()));
    if (moved && !observer(lbfgs.x(), lbfgs.value().residual)) break;
    const bool ended = lbfgs.ending() != Ending::kRunning;
    if ((moved || ended) && sharpen && sharpen(lbfgs.x(), lbfgs.value().residual, ended))
      lbfgs.reopen();
  } while (lbfgs.ending() == Ending::kRunning && monitor.may_continue());
  x = lbfgs.x();
  return lbfgs.value();
}

}  // namespace ff
