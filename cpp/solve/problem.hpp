// A smooth loss to be minimised over a real vector x: all that `descend` needs to know of a model.
#pragma once

#include <span>

#include "optimize/monitor.hpp"
#include "optimize/objective.hpp"

namespace ff {

class Problem {
 public:
  explicit Problem(Monitor& monitor) : monitor(monitor) {}
  virtual ~Problem() = default;

  // Takes the iterations of a descent. The problem counts its own passes here.
  Monitor& monitor;

  // The loss at x. Overwrites `gradient`.
  virtual Value evaluate(const Vector& x, Vector& gradient) = 0;

  // x in the user's units, for the callback.
  virtual std::vector<Vector> snapshot(const Vector& x) const = 0;

  // A preconditioner, as a linear change of variables x = W z under which the loss curves about
  // equally in all directions. It must stay fixed during a descent. The default is W = I.
  virtual void to_whitened(Vector& /*x*/) const {}       // W^-1 x
  virtual void from_whitened(Vector& /*z*/) const {}     // W z
  virtual void pull_back(Vector& /*gradient*/) const {}  // W^T gradient

  // A constraint, as the projection of z onto a set that need not be convex.
  virtual bool is_constrained() const { return false; }
  virtual void project(Vector& /*z*/) const {}

  // A problem may evaluate in low precision for as long as that is accurate enough at x, for this
  // misfit and for an iterate or a `final` answer. `sharpen` then makes it more accurate near x.
  virtual bool is_too_rough(const Vector& /*x*/, double /*misfit*/, bool /*final*/) const {
    return false;
  }
  virtual void sharpen(const Vector& /*x*/) {}

  // Problems of one class that descend together may share their passes over the data. These are
  // called on the first of them.
  struct Point {
    Problem* problem;
    const Vector* x;
    Vector* gradient = nullptr;
    Value value = {};
  };
  virtual void evaluate_together(std::span<Point> points) {
    for (Point& point : points) point.value = point.problem->evaluate(*point.x, *point.gradient);
  }
  virtual void sharpen_together(std::span<Point> points) {
    for (Point& point : points) point.problem->sharpen(*point.x);
  }
};

}  // namespace ff
