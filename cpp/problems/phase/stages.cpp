#include "problems/phase/stages.hpp"

#include <cmath>
#include <numeric>

#include "optimize/projected.hpp"

namespace ff {
namespace {

// Gathers the signals whose products have become too rough, to share one exact pass.
class Sharpening {
 public:
  bool consider(Signal& signal, const Vector& x, double margin) {
    if (!signal.refinement.too_rough(x, signal.residual * signal.typical(), margin)) return false;
    signals_.push_back(&signal);
    refinements_.push_back(&signal.refinement);
    points_.push_back(&x);
    return true;
  }

  void run() {
    const double passes = Refinement::sharpen(refinements_, points_);
    for (Signal* signal : signals_) signal->monitor.count_passes(passes);
  }

 private:
  Signals signals_;
  std::vector<Refinement*> refinements_;
  std::vector<const Vector*> points_;
};

// Follows the misfits of successive Kaczmarz passes.
struct Pace {
  double previous = INFINITY, mark = INFINITY;
  int idle = 0;

  // A pass's misfit is an average over the pass; this is what is left at its end.
  double at_end(double residual) const {
    const double rate = std::clamp(residual / previous, 0.02, 1.0);
    return previous == INFINITY ? residual : residual * std::pow(rate, 0.6);
  }

  // Longer steps shake an iterate off the plateau, or out of a local minimum.
  double boost() const { return previous > 0.3 ? std::min(1.4, 1 + 0.07 * idle) : 1; }

  // From a random start the misfit lingers high for a while before it falls.
  bool stalled(double residual) {
    previous = residual;
    idle = residual < (residual > 0.25 ? 0.93 : 0.8) * mark ? 0 : idle + 1;
    if (idle == 0) mark = residual;
    return !(residual < 10) || idle >= (residual > 0.35 ? 16 : residual > 0.2 ? 3 : 1);
  }
};

Loss loss_for(const Model& model, const Geometry& geometry, Signal& signal,
              const Descent& descent) {
  Loss loss = signal.loss(descent.kind);
  if (descent.balanced) loss.balance = geometry.balance_if_uneven();
  if (descent.kind == LossKind::kIntensity) loss.data = signal.intensity(model);
  loss.constants[0] = descent.softening * square(signal.typical());
  return loss;
}

Goal goal_for(const Model& model, const Geometry& geometry, const Signal& signal,
              const Descent& descent) {
  Goal goal = signal.goal(model, geometry.amplification(signal.x));
  goal.residual = std::max(goal.residual, descent.enough);
  goal.patience = descent.patience;
  goal.iterations = descent.iterations;
  return goal;
}

double inverse_curvature(const Model& model, const Signal& signal, LossKind kind) {
  const double bend = kind == LossKind::kIntensity ? 3 * square(signal.typical())
                      : kind == LossKind::kPoisson ? 4
                                                   : 1;
  return std::sqrt(model.width()) / (bend * signal.mass);
}

// Only a diagonal change of variables keeps the constraints simple.
void descend_within(const Model& model, const Geometry& geometry, Signal& signal,
                    const Descent& descent) {
  const Loss loss = loss_for(model, geometry, signal, descent);
  Geometry diagonal;
  diagonal.scale = geometry.scale;
  const auto unwhitened = [&](Vector z) { return diagonal.to_signal(z), z; };
  Vector z = signal.x;
  diagonal.to_whitened(z);
  const Index before = signal.monitor.iterations();
  const Value value = minimize_within(
      [&](const Vector& at, Vector& gradient) {
        const Sums sums = signal.refinement.evaluate(unwhitened(at), loss, &gradient);
        diagonal.pull_back(gradient);
        signal.monitor.count_passes(1);
        return Value{sums.value, signal.relative(sums.misfit)};
      },
      [&](Vector& at) { model.project(at, model.request.sparsity); }, z,
      inverse_curvature(model, signal, descent.kind), goal_for(model, diagonal, signal, descent),
      signal.monitor,
      [&](const Vector& at, double residual) {
        signal.residual = residual;
        return signal.step(model, [&] { return unwhitened(at); }) &&
               !(descent.finished && descent.finished(unwhitened(at)));
      },
      [&](const Vector& at, double residual, bool final) {
        const Vector x = unwhitened(at);
        if (!signal.refinement.too_rough(x, residual * signal.typical(),
                                         final ? Refinement::kFinal : Refinement::kWorking))
          return false;
        signal.monitor.count_passes(signal.refinement.sharpen(x));
        return true;
      });
  signal.x = unwhitened(z);
  signal.residual = value.residual;
  signal.settled = signal.monitor.iterations() - before < descent.iterations;
}

}  // namespace

void sweep_together(const Model& model, const Signals& signals, std::vector<Column>& columns,
                    std::span<const Index> groups) {
  const double* free = groups.empty() ? nullptr : model.request.free.data();
  // Neighbours are nearly always at the same stage, so sweep runs of them.
  for (size_t first = 0, last = 0; first < signals.size(); first = last) {
    const Operator& op = signals[first]->refinement.current();
    for (; last < signals.size() && &signals[last]->refinement.current() == &op; ++last)
      signals[last]->refinement.route(columns[last]);
    op.sweep({std::span(columns).subspan(first, last - first), model.rank, groups, free});
  }
  if (!groups.empty()) return;
  for (Signal* signal : signals) signal->monitor.count_passes(1);
}

void measure(const Model& model, const Signals& signals) {
  for (Signals pending = signals; !pending.empty();) {
    std::vector<Column> columns;
    for (Signal* signal : pending) {
      columns.push_back({signal->x.data(), nullptr, signal->loss(LossKind::kAmplitude)});
      columns.back().loss.modulus = signal->fitted.at_least(signal->rows);
    }
    sweep_together(model, pending, columns);
    Sharpening sharpening;
    Signals again;
    for (size_t i = 0; i < pending.size(); ++i) {
      pending[i]->residual = pending[i]->relative(columns[i].sums.misfit);
      if (sharpening.consider(*pending[i], pending[i]->x, Refinement::kWorking))
        again.push_back(pending[i]);
    }
    sharpening.run();
    pending = std::move(again);
  }
}

void relax(const Model& model, const Signals& signals, const Finished& finished) {
  Signals active = select(signals, [](Signal& signal) { return signal.monitor.may_continue(); });
  if (active.empty()) return;
  const Subsets subsets = *active[0]->refinement.current().subsets(
      Index(model.moving) * model.rank, model.moving / model.op.length());
  std::vector<Index> order(ceil_div(model.op.rows, subsets.group_rows));
  std::iota(order.begin(), order.end(), 0);
  const Index steps = ceil_div(std::ssize(order), subsets.groups_per_step);
  Random random = active[0]->random.fork();
  std::vector<Pace> paces(active.size());
  std::vector<double> goals;
  for (Signal* signal : active)
    goals.push_back(signal->goal(model, model.plain.amplification(signal->x)).residual);

  while (!active.empty()) {
    std::vector<Column> columns;
    for (size_t i = 0; i < active.size(); ++i) {
      Signal* signal = active[i];
      columns.push_back({signal->x.data(), signal->x.data(), signal->loss(LossKind::kAmplitude),
                         -subsets.step * paces[i].boost()});
      columns.back().loss.balance = model.plain.balance.data();
    }
    std::vector<double> misfits(active.size());
    random.shuffle(order);
    for (Index step = 0; step < steps; ++step) {
      const Index first = step * subsets.groups_per_step;
      sweep_together(model, active, columns,
                     std::span(order).subspan(
                         first, std::min(subsets.groups_per_step, std::ssize(order) - first)));
      for (size_t i = 0; i < active.size(); ++i) misfits[i] += columns[i].sums.misfit;
      // Looking three times a pass saves a good part of the few that `finished` takes.
      if (finished && 3 * (step + 1) / steps > 3 * step / steps && finished(active[0]->x)) {
        active[0]->monitor.count_passes((step + 1.0) / steps);
        active[0]->settled = true;
        return;
      }
    }

    Sharpening sharpening;
    size_t kept = 0;
    for (size_t i = 0; i < active.size(); ++i) {
      Signal& signal = *active[i];
      const double average = signal.relative(misfits[i]);
      signal.residual = paces[i].at_end(average);
      signal.monitor.count_passes(1);
      if (!std::isfinite(norm(signal.x))) signal.x.setZero();
      signal.settled = !finished && signal.residual <= goals[i];
      const bool going = signal.step(model, [&] { return signal.x; });
      const bool sharpened = sharpening.consider(signal, signal.x, Refinement::kWorking);
      if (sharpened) signal.settled = false;
      const bool stalled = paces[i].stalled(average) && !sharpened;
      if (!going || signal.settled || stalled || !signal.monitor.may_continue()) continue;
      paces[kept] = paces[i];
      goals[kept] = goals[i];
      active[kept++] = &signal;
    }
    sharpening.run();
    active.resize(kept);
  }
}

void descend(const Model& model, const Geometry& geometry, const Signals& signals,
             const Descent& descent) {
  Signals active = select(signals, [](Signal& signal) { return signal.monitor.may_continue(); });
  if (model.constrained() && !descent.unconstrained) {
    for (Signal* signal : active) descend_within(model, geometry, *signal, descent);
    return;
  }
  std::vector<Lbfgs> descents;
  for (Signal* signal : active) {
    Vector z = signal->x;
    geometry.to_whitened(z);
    descents.emplace_back(std::move(z), inverse_curvature(model, *signal, descent.kind),
                          goal_for(model, geometry, *signal, descent));
  }
  std::vector<Vector> points(active.size());

  while (!active.empty()) {
    std::vector<Column> columns;
    for (size_t i = 0; i < active.size(); ++i) {
      geometry.to_signal(points[i] = descents[i].trial());
      descents[i].gradient().setZero(points[i].size());
      columns.push_back({points[i].data(), descents[i].gradient().data(),
                         loss_for(model, geometry, *active[i], descent)});
    }
    sweep_together(model, active, columns);

    Sharpening sharpening;
    size_t kept = 0;
    for (size_t i = 0; i < active.size(); ++i) {
      Signal& signal = *active[i];
      Lbfgs& lbfgs = descents[i];
      geometry.pull_back(lbfgs.gradient());
      const bool moved =
          lbfgs.tell({columns[i].sums.value, signal.relative(columns[i].sums.misfit)});
      signal.residual = lbfgs.value().residual;
      if (moved) signal.x.swap(points[i]);
      if (moved && !signal.step(model, [&] { return signal.x; })) continue;
      signal.settled = lbfgs.ending() == Ending::kExact || lbfgs.ending() == Ending::kSettled;
      if (lbfgs.ending() == Ending::kOutOfSteps ||
          (moved && descent.finished && descent.finished(signal.x)))
        continue;
      if (sharpening.consider(signal, signal.x,
                              signal.settled ? Refinement::kFinal : Refinement::kWorking))
        lbfgs.reopen();
      if (lbfgs.ending() != Ending::kRunning || !signal.monitor.may_continue()) continue;
      if (kept != i) descents[kept] = std::move(lbfgs);
      active[kept++] = &signal;
    }
    sharpening.run();
    active.resize(kept);
  }
}

}  // namespace ff
