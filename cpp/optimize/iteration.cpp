#include "optimize/iteration.hpp"

#include <cmath>

namespace ff {
namespace {

// Tells when the iterates have settled, from how far they move in successive windows.
class Settling {
 public:
  Settling(const Vector& x, const Goal& goal) : goal_(goal), mark_(x) {}

  bool settled(const Vector& x, double level) {
    if (++steps_ % kWindow) return false;
    const double moved = distance(x, mark_), rate = moved / last_move_;
    mark_ = x;
    last_move_ = moved;
    // A large misfit may be a plateau rather than noise.
    const double error = (level > 0.3 ? 1e-3 : 1) * std::sqrt(goal_.crowding) * level * norm(x);
    if (moved == 0 || (rate < 1 && moved / (1 - rate) < goal_.patience * error)) return true;
    // Truncation and rounding make some rules wander for ever within the error.
    wandering_ = level > 0.999 * best_level_ && moved < 3 * error ? wandering_ + 1 : 0;
    best_level_ = std::min(best_level_, level);
    return wandering_ >= 4 && rate >= 1;
  }

 private:
  static constexpr Index kWindow = 10;
  Goal goal_;
  Vector mark_;
  double last_move_ = 0, best_level_ = INFINITY;
  Index steps_ = 0, wandering_ = 0;
};

}  // namespace

Misfit iterate(const StepRule& rule, Vector& x, const Goal& goal, Monitor& monitor,
               const Observer& observer) {
  Vector next, after;
  Misfit misfit = rule(x, next);
  const double ceiling = 1e4 * std::max(1.0, misfit.residual);
  Settling settling(x, goal);
  while (misfit.level > goal.residual && monitor.may_continue()) {
    const Misfit found = next.allFinite() ? rule(next, after) : Misfit{INFINITY};
    if (!(found.residual < ceiling)) {
      monitor.diverge();
      break;
    }
    x.swap(next);
    next.swap(after);
    misfit = found;
    if (!observer(x, misfit.residual) || (settling.settled(x, misfit.level) && misfit.may_settle))
      break;
  }
  return misfit;
}

StepRule gradient_descent(Objective objective, double step) {
  return [objective = std::move(objective), step](const Vector& x, Vector& next) {
    const Value value = objective(x, next);
    combine(next, 1, x, -step, next);
    return Misfit{value.residual};
  };
}

}  // namespace ff
