#include "optimize/projected.hpp"

#include <algorithm>
#include <array>

namespace ff {

Value minimize_within(const Objective& objective, const Projection& project, Vector& x,
                      double scale, const Goal& goal, Monitor& monitor, const Observer& observer,
                      const Sharpener& sharpen) {
  project(x);
  Vector gradient, trial, trial_gradient;
  Value value = objective(x, gradient);
  std::array<double, 8> recent;
  recent.fill(value.loss);
  double step = scale, best = value.loss;
  Index since_gain = 0, backtracks = 0;
  for (Index count = 0;;) {
    const bool ended = value.residual <= goal.residual || since_gain > std::ssize(recent) ||
                       backtracks > 20 || count >= goal.iterations;
    if (sharpen(x, value.residual, ended)) {
      value = objective(x, gradient);
      recent.fill(best = value.loss);
      since_gain = backtracks = 0;
      continue;
    }
    if (ended || !monitor.may_continue()) return value;

    combine(trial, 1, x, -step, gradient);
    project(trial);
    const Value found = objective(trial, trial_gradient);
    const Vector move = trial - x;
    if (!(found.loss <= std::ranges::max(recent) - 1e-4 * dot(move, move) / step)) {
      step /= 3;
      ++backtracks;
      continue;
    }
    const double bend = dot(move, trial_gradient) - dot(move, gradient);
    step = bend > 0 ? dot(move, move) / bend : std::min(2 * step, 1e6 * scale);
    x.swap(trial);
    gradient.swap(trial_gradient);
    value = found;
    recent[count++ % recent.size()] = value.loss;
    backtracks = 0;
    const bool gained = value.loss < best * (1 - square(goal.patience) * goal.crowding);
    since_gain = gained ? 0 : since_gain + 1;
    if (gained) best = value.loss;
    if (!observer(x, value.residual)) return value;
  }
}

}  // namespace ff
