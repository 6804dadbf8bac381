#include "problems/phase/descent.hpp"

#include <cmath>
#include <deque>

#include "linalg/canonical.hpp"

namespace ff {
namespace {

// Among several vectors, the loss curves along each in proportion to its share of the energy. One
// under this share gets longer steps, as in scaled gradient descent (Tong, Ma and Chi, JMLR 2021),
// damped by the misfit. The scaling is renewed in rounds of doubling length.
constexpr double kWeakShare = 0.1;
constexpr Index kFirstRound = 25;

class SignalLoss final : public Problem {
 public:
  SignalLoss(const Model& model, Signal& signal, const Stage& stage)
      : Problem(signal.monitor),
        model_(model),
        signal_(signal),
        loss_(signal.loss(stage.kind)),
        is_constrained_(model.constrained() && !stage.unconstrained),
        geometry_(signal.geometry) {
    if (stage.balanced) loss_.balance = geometry_->balance_if_uneven();
    if (stage.kind == LossKind::kIntensity) loss_.data = signal.intensity(model);
    loss_.constants[0] = std::max(stage.softening * square(signal.typical()), signal.background);
    if (is_constrained_) {  // Only a diagonal change of variables keeps the constraints simple.
      diagonal_.scale = geometry_->scale;
      geometry_ = &diagonal_;
    } else if (model.prior.rank > 1) {
      scale_weak_vectors();
    }
  }

  bool has_weak_vector() const { return vector_scales_.size() > 0; }

  double inverse_curvature() const {
    double bend = 1;
    if (loss_.kind == LossKind::kIntensity) bend = 3 * square(signal_.typical());
    if (loss_.kind == LossKind::kPoisson) bend = 4;
    return std::sqrt(model_.width()) / (bend * signal_.mass);
  }

  Value evaluate(const Vector& x, Vector& gradient) override {
    Point point{this, &x, &gradient};
    evaluate_together({&point, 1});
    return point.value;
  }

  void evaluate_together(std::span<Point> points) override {
    std::vector<Column> columns;
    for (Point& point : points) {
      point.gradient->setZero(point.x->size());
      columns.push_back({point.x->data(), point.gradient->data(), of(point).loss_});
    }
    sweep_together(model_, signals_of(points), columns);
    for (size_t i = 0; i < points.size(); ++i) {
      const Sums& sums = columns[i].sums;
      points[i].value = {sums.value, of(points[i]).signal_.relative(sums.misfit)};
    }
  }

  std::vector<Vector> snapshot(const Vector& x) const override {
    return {signal_.in_user_units(model_, x)};
  }

  void to_whitened(Vector& x) const override {
    geometry_->to_whitened(x);
    scale_vectors(x, vector_scales_.cwiseInverse());
  }
  void from_whitened(Vector& z) const override {
    scale_vectors(z, vector_scales_);
    geometry_->to_signal(z);
  }
  void pull_back(Vector& gradient) const override {
    geometry_->pull_back(gradient);
    scale_vectors(gradient, vector_scales_);
  }

  bool is_constrained() const override { return is_constrained_; }
  void project(Vector& z) const override { model_.project(z, model_.prior.sparsity); }

  bool is_too_rough(const Vector& x, double misfit, bool final) const override {
    return ff::is_too_rough(signal_, x, misfit, final);
  }
  void sharpen(const Vector& x) override { monitor.count_passes(signal_.refinement.sharpen(x)); }
  void sharpen_together(std::span<Point> points) override {
    ff::sharpen_together(signals_of(points));
  }

 private:
  static SignalLoss& of(const Point& point) { return static_cast<SignalLoss&>(*point.problem); }
  static Signals signals_of(std::span<Point> points) {
    Signals signals;
    for (const Point& point : points) signals.push_back(&of(point).signal_);
    return signals;
  }

  void scale_vectors(Vector& x, const Vector& scales) const {
    const Index length = model_.op.length();
    for (Index k = 0; k < scales.size(); ++k) x.segment(k * length, length) *= scales[k];
  }

  void scale_weak_vectors() {
    Vector z = signal_.x;
    geometry_->to_whitened(z);
    canonicalize(z, model_.op.complex, model_.prior.rank);
    const Vector energies =
        z.reshaped(model_.op.length(), model_.prior.rank).colwise().squaredNorm();
    const Vector shares = energies.array() / energies.maxCoeff() + signal_.residual;
    if (!(shares.minCoeff() < kWeakShare)) return;
    vector_scales_ = shares.array().max(model_.op.precision).rsqrt();
    geometry_->to_signal(z);
    signal_.x = std::move(z);
  }

  const Model& model_;
  Signal& signal_;
  Loss loss_;
  const bool is_constrained_;
  const Geometry* geometry_;
  Geometry diagonal_;
  Vector vector_scales_;
};

// Descends for at most that many iterations. Returns the signals whose scaling needs renewing.
Signals descend_one_round(const Model& model, const Signals& signals, const Stage& stage,
                          Index round, Index left) {
  std::deque<SignalLoss> losses;
  std::vector<Course> courses;
  std::vector<char> finished(signals.size());
  for (Signal* signal : signals) {
    SignalLoss& loss = losses.emplace_back(model, *signal, stage);
    Goal goal = signal->goal(model);
    goal.residual = stage.effort.misfit.value_or(std::max(goal.residual, stage.enough));
    goal.patience = stage.effort.patience;
    goal.iterations = std::min(round, left);
    const Finished watch = [&, k = courses.size()](const Vector& x, const Value& value) {
      finished[k] = stage.effort.finished && stage.effort.finished(x, value);
      return finished[k];
    };
    courses.push_back({&loss, &signal->x, {goal, loss.inverse_curvature(), watch}});
  }
  descend_together(courses);
  Signals again;
  for (size_t k = 0; k < signals.size(); ++k) {
    Signal& signal = *signals[k];
    signal.residual = courses[k].outcome.value.residual;
    signal.settled = courses[k].outcome.settled;
    if (finished[k] || signal.residual <= courses[k].descent.goal.residual) continue;
    // An unscaled descent also settles where a weak vector has merely stopped moving.
    const bool stalled =
        !stage.unconstrained && !losses[k].has_weak_vector() && has_weak_vector(model, signal);
    if (!signal.settled || stalled) again.push_back(&signal);
  }
  return again;
}

}  // namespace

void sweep_together(const Model& model, const Signals& signals, std::vector<Column>& columns,
                    std::span<const Index> groups) {
  const double* free = groups.empty() ? nullptr : model.prior.free.data();
  // Neighbours are nearly always at the same stage, so sweep runs of them.
  for (size_t first = 0, last = 0; first < signals.size(); first = last) {
    const Operator& op = signals[first]->refinement.current();
    for (; last < signals.size() && &signals[last]->refinement.current() == &op; ++last) {
      signals[last]->refinement.route(columns[last]);
    }
    op.sweep({std::span(columns).subspan(first, last - first), model.prior.rank, groups, free});
  }
  if (!groups.empty()) return;
  for (Signal* signal : signals) signal->monitor.count_passes(1);
}

bool is_too_rough(const Signal& signal, const Vector& x, double misfit, bool final) {
  return signal.refinement.too_rough(x, misfit * signal.typical(),
                                     final ? Refinement::kFinal : Refinement::kWorking);
}

void sharpen_together(const Signals& signals) {
  std::vector<Refinement*> refinements;
  std::vector<const Vector*> points;
  for (Signal* signal : signals) {
    refinements.push_back(&signal->refinement);
    points.push_back(&signal->x);
  }
  const double passes = Refinement::sharpen(refinements, points);
  for (Signal* signal : signals) signal->monitor.count_passes(passes);
}

void measure(const Model& model, const Signals& signals) {
  for (Signals pending = signals; !pending.empty();) {
    std::vector<Column> columns;
    for (Signal* signal : pending) {
      columns.push_back({signal->x.data(), nullptr, signal->loss(LossKind::kAmplitude)});
      columns.back().loss.modulus = signal->fitted.at_least(signal->rows);
    }
    sweep_together(model, pending, columns);
    Signals rough;
    for (size_t i = 0; i < pending.size(); ++i) {
      Signal& signal = *pending[i];
      signal.residual = signal.relative(columns[i].sums.misfit);
      if (is_too_rough(signal, signal.x, signal.residual, false)) rough.push_back(&signal);
    }
    sharpen_together(rough);
    pending = std::move(rough);
  }
}

bool has_weak_vector(const Model& model, Signal& signal) {
  return model.prior.rank > 1 && SignalLoss(model, signal, {}).has_weak_vector();
}

void descend(const Model& model, const Signals& signals, const Stage& stage) {
  Signals active = signals;
  Index left = stage.effort.iterations;
  for (Index round = model.prior.rank > 1 ? kFirstRound : left; left > 0; round *= 2) {
    active = select(active, [](Signal& signal) { return signal.monitor.may_continue(); });
    if (active.empty()) return;
    active = descend_one_round(model, active, stage, round, left);
    left -= round;
  }
}

}  // namespace ff
