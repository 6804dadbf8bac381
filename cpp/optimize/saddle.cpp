#include "optimize/saddle.hpp"

#include <cmath>
#include <utility>

#include "linalg/lanczos.hpp"

namespace ff {
namespace {

// A step is small when it is far below what the misfit would lead one to expect.
bool is_stationary(const Vector& gradient, const Value& value, const Scales& scales) {
  return scales.step * norm(gradient) <= 1e-4 * value.residual * scales.length;
}

class PerturbedDescent {
 public:
  PerturbedDescent(Objective objective, const Scales& scales, double radius, double momentum,
                   Random random)
      : objective_(std::move(objective)),
        scales_(scales),
        radius_(radius),
        momentum_(momentum),
        random_(random) {}

  Misfit operator()(const Vector& x, Vector& next) {
    const Value value = objective_(x, gradient_);
    combine(next, 1, x, -scales_.step, gradient_);
    if (momentum_ > 0) accelerate(next);
    if (wait_ > 0 && --wait_ == 0) at_minimum_ = value.loss > (1 - 1e-3) * loss_at_kick_;
    if (wait_ == 0 && !at_minimum_ && is_stationary(gradient_, value, scales_)) {
      const Vector kick = random_vector(x.size(), random_);
      combine(next, 1, next, radius_ * scales_.length / norm(kick), kick);
      loss_at_kick_ = value.loss;
      wait_ = kEscapeSteps;
      landing_.resize(0);
    }
    return {value.residual, value.residual, at_minimum_};
  }

 private:
  static constexpr Index kEscapeSteps = 300;

  void accelerate(Vector& next) {
    Vector velocity = landing_.size() ? Vector(next - landing_) : Vector::Zero(next.size());
    landing_ = next;
    if (dot(velocity, gradient_) < 0) combine(next, 1, next, momentum_, velocity);
  }

  Objective objective_;
  Scales scales_;
  double radius_, momentum_, loss_at_kick_ = 0;
  Random random_;
  Vector gradient_, landing_;
  Index wait_ = 0;
  bool at_minimum_ = false;
};

class TrustRegion {
 public:
  TrustRegion(Objective objective, const Scales& scales, double radius, Random random)
      : objective_(std::move(objective)),
        scales_(scales),
        radius_(radius * scales.length),
        random_(random) {}

  // Each call starts where the last one ended, so the value and gradient there are kept.
  Misfit operator()(const Vector& x, Vector& next) {
    if (gradient_.size() == 0) value_ = objective_(x, gradient_);
    const Misfit here{value_.residual};
    next = x;
    for (int attempt = 0; attempt < 12 && !finished_; ++attempt) {
      Move move = is_stationary(gradient_, value_, scales_) ? downward_curve(x) : Move{};
      if (!(move.gain > 0)) move = truncated_newton(x);
      if (!(move.gain > 1e-9 * value_.loss)) break;
      Vector trial = x + move.step, gradient;
      const Value value = objective_(trial, gradient);
      const double ratio = (value_.loss - value.loss) / move.gain;
      if (!(ratio > 0.25)) radius_ = norm(move.step) / 4;
      if (ratio > 0.75) radius_ = std::max(radius_, 2 * norm(move.step));
      if (!(ratio > 0.1)) continue;
      next.swap(trial);
      gradient_.swap(gradient);
      value_ = value;
      return here;
    }
    finished_ = true;
    return here;
  }

 private:
  struct Move {
    Vector step;
    double gain = 0;  // that the quadratic model predicts
  };

  Vector hessian_times(const Vector& x, const Vector& v) const {
    const double h = std::sqrt(scales_.precision) * scales_.length / norm(v);
    Vector product;
    objective_(x + h * v, product);
    combine(product, 1 / h, product, -1 / h, gradient_);
    return product;
  }

  Move downward_curve(const Vector& x) {
    Lanczos<double> lanczos(x.size(), 1, 1, random_.fork());
    for (int step = 0; step < 30 && !lanczos.exhausted(); ++step) {
      Matrix products = lanczos.block();
      for (auto column : products.colwise()) column = -hessian_times(x, column);
      lanczos.tell(std::move(products));
    }
    const double bend = lanczos.values()[0];
    if (bend * scales_.step < 1e-4) return {};
    Vector step = radius_ * lanczos.vectors();
    if (dot(step, gradient_) > 0) step = -step;
    return {step, bend * square(radius_) / 2 - dot(step, gradient_)};
  }

  // Steihaug's method.
  Move truncated_newton(const Vector& x) const {
    Move move{Vector::Zero(x.size())};
    Vector residual = -gradient_, direction = residual;
    double energy = dot(residual, residual);
    const double enough = energy * std::clamp(value_.residual, 1e-6, 0.01);
    for (int step = 0; step < 200 && energy > enough; ++step) {
      const Vector product = hessian_times(x, direction);
      const double bend = dot(direction, product), span = dot(direction, direction),
                   along = dot(move.step, direction);
      const double room = std::max(0.0, square(radius_) - dot(move.step, move.step));
      const double to_edge = (std::sqrt(along * along + span * room) - along) / span;
      const bool inside = bend > 0 && energy / bend < to_edge;
      const double length = inside ? energy / bend : to_edge;
      combine(move.step, 1, move.step, length, direction);
      move.gain += length * (energy - length * bend / 2);
      if (!inside) break;
      combine(residual, 1, residual, -length, product);
      const double previous = std::exchange(energy, dot(residual, residual));
      combine(direction, 1, residual, energy / previous, direction);
    }
    return move;
  }

  Objective objective_;
  Scales scales_;
  double radius_;
  Random random_;
  Value value_{0, 0};
  Vector gradient_;
  bool finished_ = false;
};

}  // namespace

StepRule perturbed_descent(Objective objective, const Scales& scales, double radius,
                           double momentum, Random random) {
  return PerturbedDescent(std::move(objective), scales, radius, momentum, random);
}

StepRule trust_region(Objective objective, const Scales& scales, double radius, Random random) {
  return TrustRegion(std::move(objective), scales, radius, random);
}

}  // namespace ff
