#include "problems/single_index/single_index.hpp"

#include "data/targets.hpp"
#include "linalg/canonical.hpp"
#include "operators/refinement.hpp"
#include "operators/whitening.hpp"
#include "optimize/lbfgs.hpp"
#include "problems/phase/spectral.hpp"
#include "solve/multistart.hpp"

namespace ff {
namespace {

class SingleIndex {
 public:
  SingleIndex(const Operator& op, const IndexRequest& request)
      : op_(op),
        request_(request),
        targets_(request.data, op.rows, false),
        refinement_(op),
        monitor_(request.controls),
        random_(request.controls.seed),
        census_{targets_.count, double(op.cols)} {
    // Only under the identity link does the scale of y carry over to x.
    unit_ = !request.custom && request.link == Link::kIdentity &&
                    request.likelihood != Likelihood::kBernoulli
                ? targets_.unit
                : 1;
    y_ = request.data.array().isNaN().select(0, request.data / unit_);
    size_ = targets_.unit / unit_;
  }

  IndexResult run() {
    const bool automatic = request_.method.automatic(), lost_rank = !find_geometry();
    if (!automatic) refinement_.leave_coarse();
    is_even_ = request_.custom && has_even_link();
    Found found;
    if (request_.custom) {
      found = search({census_,
                      op_.precision,
                      automatic ? 8 : 2,
                      [&](int attempt, Vector& x) { return solve(attempt, x); },
                      [&](const Vector& x, const Vector& home) {
                        return std::min(distance(x, home), is_even_ ? norm(x + home) : INFINITY) /
                               norm(home);
                      },
                      {}},
                     monitor_, random_.fork());
      if (is_even_) canonicalize(found.x, false, 1);
    } else {  // A monotone link has one basin.
      found.residual = solve(0, found.x);
    }
    double error = expected_error(found);
    if (census_.spare() < 0 || lost_rank) {
      found.ambiguity = format(
          "%.0f measurements do not determine these %td unknowns: A has dependent columns; drop "
          "some, or add rows",
          census_.measurements, op_.cols);
    } else if (is_separated(found.x)) {
      found.ambiguity = format(
          "the fit runs off to infinity (misfit %.3g): a hyperplane separates the outcomes, so "
          "only a rough direction of x is known; add rows",
          found.residual);
    } else if (!found.ambiguity && !(error < 0.7) && norm(found.x) > 0) {
      found.ambiguity = format(
          "a misfit of %.3g leaves an expected relative error of %.2g, above 0.7; add rows, or "
          "check the link",
          found.residual, error);
    }
    if (found.ambiguity || monitor_.halted() || !(error < 1))
      error = norm(found.x) > 0 || found.residual > 0;
    const std::string summary = format(
        "converged to a misfit of %.3g; expect a relative error near %.2g", found.residual, error);
    return {unjudged(monitor_, found.residual,
                     found.ambiguity ? Status::kAmbiguous : Status::kConverged,
                     found.ambiguity.value_or(summary)),
            found.x * (unit_ * op_.gain), error};
  }

 private:
  // Least squares on zero data must shrink a random vector quickly. If not, A needs whitening;
  // returns false if even that cannot help.
  bool find_geometry() {
    const auto shrinks = [&](Index iterations) {
      Vector z = random_vector(op_.cols, random_).normalized();
      const double near = 0.003 / std::sqrt(op_.cols);
      const Controls limits{.max_iter = iterations, .callback = {}};
      Monitor quiet(limits);
      minimize(
          [&](const Vector& at, Vector& gradient) {
            const Sums sums = refinement_.evaluate(unwhitened(at),
                                                   {.weight = targets_.weights.data()}, &gradient);
            geometry_.pull_back(gradient);
            monitor_.count_passes(1);
            return Value{sums.value, targets_.relative(sums.misfit)};
          },
          z, 1 / targets_.count, {1e-3 * near}, quiet,
          [&](const Vector& at, double misfit) {
            return quiet.step(misfit, {}) && norm(at) > near;
          });
      return norm(z) <= near;
    };
    if (census_.spare() < 0) return false;
    if (shrinks(16)) return true;
    double passes = 0;
    geometry_ = whiten(op_, {}, false, random_.fork(), passes);
    monitor_.count_passes(passes);
    refinement_ = Refinement(op_, geometry_.stretch());
    return !geometry_.singular && shrinks(2000);
  }

  Vector unwhitened(Vector z) const { return geometry_.to_signal(z), z; }

  Loss loss_for(const Vector& y, Likelihood likelihood) const {
    const double floor =
        request_.custom || request_.link == Link::kIdentity ? 1e-6 * size_ : 1e-100;
    return {.kind = LossKind::kSingleIndex,
            .constants = {floor},
            .link = request_.custom ? Link::kIdentity : request_.link,
            .likelihood = likelihood,
            .data = y.data(),
            .weight = targets_.weights.data(),
            .stride = op_.rows};
  }

  // From u to the slopes of the loss in u.
  Sums apply(const Loss& loss, Vector& u) const {
    if (!request_.custom) return op_.apply_loss(loss, u);
    Vector derivative;
    request_.custom(u, derivative);
    const Sums sums = op_.apply_loss(loss, u);
    u.array() *= derivative.array();
    return sums;
  }

  Value evaluate(const Vector& x, Likelihood likelihood, Vector& gradient) {
    const Loss loss = loss_for(y_, likelihood);
    Sums sums;
    if (request_.custom) {
      Vector u = refinement_.forward(x);
      sums = apply(loss, u);
      gradient = refinement_.current().adjoint(u);
    } else {
      sums = refinement_.evaluate(x, loss, &gradient);
    }
    monitor_.count_passes(request_.custom ? 2 : 1);
    return {sums.value, targets_.relative(sums.misfit) / size_};
  }

  // The mean second derivative of the loss in u.
  double curvature(const Vector& u, Likelihood likelihood) const {
    Vector here = u, there = u.array() + 1e-4;
    apply(loss_for(y_, likelihood), here);
    apply(loss_for(y_, likelihood), there);
    const double bend = (there - here).cwiseAbs().sum() / 1e-4 / targets_.count;
    return bend > 1e-100 && bend < 1e100 ? bend : 1;
  }

  bool has_even_link() {
    Vector u = Vector::LinSpaced(op_.rows, 0.1, 3), mirrored = -u, derivative;
    request_.custom(u, derivative);
    request_.custom(mirrored, derivative);
    return (u - mirrored).norm() <= 1e-12 * u.norm();
  }

  // The best multiple of a direction: linear for a link's odd part, spectral for its even part.
  Vector custom_start(int attempt) {
    const Vector observed = targets_.weights.size() ? targets_.weights : Vector::Ones(op_.rows);
    const Vector centred = (y_.array() - y_.sum() / targets_.count) * observed.array() / size_;
    std::vector<Vector> directions;
    if (attempt > 0 || request_.start == Start::kRandom) {
      directions.push_back(unwhitened(random_vector(op_.cols, random_)));
    } else {
      Vector linear = refinement_.current().adjoint(centred);
      geometry_.pull_back(linear);
      directions.push_back(unwhitened(linear));
      for (const double sign : {1.0, -1.0}) {
        const Vector weights = (sign * centred).array().tanh();
        const Controls few{.max_iter = 12, .callback = {}};
        Monitor quiet(few);
        directions.push_back(leading_eigenspace(refinement_.current(), weights.data(), 1, {}, 0.02,
                                                quiet, random_.fork())
                                 .vectors);
        monitor_.count_passes(quiet.passes());
      }
    }
    Vector best = Vector::Zero(op_.cols);
    double least = INFINITY;
    for (const Vector& direction : directions) {
      const Vector u = refinement_.forward(direction);
      const double size = u.norm() / std::sqrt(op_.rows);
      for (double length = 0.1; size > 0 && length < 1e3; length *= 1.6) {
        for (const double step : {length / size, -length / size}) {
          Vector trial = step * u;
          if (const double value = apply(loss_for(y_, request_.likelihood), trial).value;
              value < least)
            least = value, best = step * direction;
        }
      }
    }
    return best;
  }

  double solve(int attempt, Vector& x) {
    const Observer observer = [&](const Vector& now, double residual) {
      return monitor_.step(residual, [&] { return std::vector<Vector>{now * (unit_ * op_.gain)}; });
    };
    const bool given = attempt == 0 && request_.start == Start::kGiven;
    if (given)
      x = request_.init / (unit_ * op_.gain);
    else if (request_.custom)
      x = custom_start(attempt);
    else
      x = random_vector(op_.cols, random_) *
          (request_.start == Start::kRandom ? 1 / std::sqrt(op_.cols) : 0);
    // Under the identity link a likelihood has no meaning at 0, so least squares comes first.
    const bool linear = !request_.custom && request_.link == Link::kIdentity;
    const Goal goal = census_.goal(request_.controls.tol / 10, op_.precision);
    if (!given && linear && request_.likelihood != Likelihood::kGaussian)
      descend(x, Likelihood::kGaussian, {1e-3, goal.crowding, 0.3}, observer);
    if (request_.method.algorithm == Algorithm::kGd) {
      const Objective objective = [&](const Vector& at, Vector& gradient) {
        return evaluate(at, request_.likelihood, gradient);
      };
      const double step = request_.method["step"] /
                          (targets_.count * curvature(refinement_.forward(x), request_.likelihood));
      return iterate(gradient_descent(objective, step), x, goal, monitor_, observer).residual;
    }
    // The squared loss on exponentials is steep and not convex; the Poisson one leads close to it.
    if (!given && !request_.custom && request_.link == Link::kExp &&
        request_.likelihood == Likelihood::kGaussian && y_.minCoeff() >= 0) {
      descend(x, Likelihood::kPoisson, {goal.residual, goal.crowding, 0.3}, observer);
    }
    return descend(x, request_.likelihood, goal, observer);
  }

  double descend(Vector& x, Likelihood likelihood, const Goal& goal, const Observer& observer) {
    const double scale =
        1 / (targets_.count *
             curvature(norm(x) > 0 ? refinement_.forward(x) : Vector::Zero(op_.rows), likelihood));
    geometry_.to_whitened(x);
    const Value value = minimize(
        [&](const Vector& z, Vector& gradient) {
          const Value found = evaluate(unwhitened(z), likelihood, gradient);
          return geometry_.pull_back(gradient), found;
        },
        x, scale, goal, monitor_,
        [&](const Vector& z, double residual) { return observer(unwhitened(z), residual); },
        [&](const Vector& z, double residual, bool final) {
          const Vector point = unwhitened(z);
          if (!refinement_.too_rough(point, residual * std::min(1.0, norm(z)),
                                     final ? Refinement::kFinal : Refinement::kWorking))
            return false;
          monitor_.count_passes(refinement_.sharpen(point));
          return true;
        });
    geometry_.to_signal(x);
    return value.residual;
  }

  // The sandwich estimate, for columns that are well spread.
  double expected_error(const Found& found) {
    products_ = refinement_.forward(found.x);
    monitor_.count_passes(1);
    Vector slopes = products_;
    apply(loss_for(y_, request_.likelihood), slopes);
    const double spread =
        slopes.norm() / std::sqrt(targets_.count) / curvature(products_, request_.likelihood);
    return census_.error(spread / (products_.norm() / std::sqrt(op_.rows))) *
           geometry_.amplification(found.x);
  }

  bool is_separated(const Vector& x) const {
    if (request_.custom || request_.link == Link::kIdentity || norm(x) == 0) return false;
    const auto y = y_.array();
    const bool at_bounds =
        request_.link == Link::kLogistic ? (y <= 0 || y >= 1).all() : (y <= 0).all();
    return at_bounds && (products_.array().abs() > 8).count() > 0.9 * op_.rows;
  }

  const Operator& op_;
  const IndexRequest& request_;
  const Targets targets_;
  Refinement refinement_;
  Geometry geometry_;
  Monitor monitor_;
  Random random_;
  const Census census_;
  Vector y_, products_;
  double unit_, size_;  // the user's y that is 1 here; and the root mean square of ours
  bool is_even_ = false;
};

}  // namespace

IndexResult fit_single_index(const Operator& op, const IndexRequest& request) {
  return SingleIndex(op, request).run();
}

}  // namespace ff
