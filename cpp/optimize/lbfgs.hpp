// Limited-memory BFGS (Liu and Nocedal 1989) with a backtracking line search.
// The caller evaluates: it reads `trial()`,
// fills `gradient()` and calls `tell`, so that many descents can share one pass over the data.
#pragma once

#include <deque>

#include "optimize/monitor.hpp"
#include "optimize/objective.hpp"

namespace ff {

class Lbfgs {
 public:
  // `scale` is a guess at the inverse curvature.
  Lbfgs(Vector start, double scale, const Goal& goal)
      : goal_(goal), scale_(scale), trial_(std::move(start)) {}

  const Vector& trial() const { return trial_; }
  Vector& gradient() { return trial_gradient_; }
  // Returns whether that completed an iteration.
  bool tell(const Value& value);

  // The objective has changed slightly: evaluate the current point again, and keep the curvature.
  void reopen();

  Ending ending() const { return ending_; }
  const Vector& x() const { return evaluated_ ? x_ : trial_; }
  const Value& value() const { return value_; }

 private:
  struct Pair {
    Vector step, change;
    double curvature;
  };

  void remember();
  void aim();

  Goal goal_;
  double scale_, step_ = 1, slope_ = 0;
  Vector x_, gradient_, direction_, trial_, trial_gradient_;
  Value value_{0, 0};
  std::deque<Pair> pairs_;
  bool evaluated_ = false;
  Index iterations_ = 0, backtracks_ = 0, calm_ = 0;
  Ending ending_ = Ending::kRunning;
};

// Given the iterate, its misfit and whether it is meant as the answer, may make the objective more
// accurate; returns whether it did.
using Sharpener = std::function<bool(const Vector& x, double residual, bool final)>;

// One descent, in place. Returns the last value.
Value minimize(const Objective& objective, Vector& x, double scale, const Goal& goal,
               Monitor& monitor, const Observer& observer, const Sharpener& sharpen = {});

}  // namespace ff
