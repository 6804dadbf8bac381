// Generalised linear models (McCullagh and Nelder 1989), and the nonconvex squared loss through a
// link (Mei, Bai and Montanari, Annals of Statistics 2018). Below, u = A x.
#include "problems/single_index/single_index.hpp"

#include "linalg/canonical.hpp"
#include "solve/conditioned.hpp"
#include "solve/eigenspace.hpp"
#include "solve/solve.hpp"

namespace ff {
namespace {

constexpr Advice kAdvice{"add rows, or drop dependent columns", "check the link"};

// Beyond this |u| the logistic and exponential links are within 3e-4 of their bound.
constexpr double kSaturated = 8;
constexpr double kSaturatedShare = 0.9;
constexpr double kRoundingOfALink = 1e-12;
// A link flattens the loss, so the error on exact data is several times the misfit.
constexpr double kTolMargin = 10;
// A loss that only leads up to the real one needs no accuracy.
constexpr double kPreludePatience = 0.3;

class SingleIndex final : public Estimator, Problem {
 public:
  using Estimator::monitor;

  SingleIndex(const Conditioned& map, const IndexRequest& request, Targets targets,
              Monitor& monitor, Random random)
      : Estimator(monitor, random, map.op.precision, double(map.op.rows) * map.op.cols),
        Problem(monitor),
        map_(map, monitor),
        request_(request),
        targets_(std::move(targets)),
        unit_(is_linear() && request.likelihood != Likelihood::kBernoulli ? targets_.unit : 1),
        size_(targets_.unit / unit_),
        y_(targets_.values * size_),
        likelihood_(request.likelihood),
        is_even_(request.custom && has_even_link()) {}

  Census census(const Vector&) const override { return {targets_.count, double(map_.op.cols)}; }
  Data data() const override { return targets_.data(); }
  bool has_one_basin() const override { return !request_.custom; }  // The link is monotone.

  Vector predict(const Vector& x) override { return means(map_.forward(x, kPredictionMisfit)); }
  Vector baseline() override { return means(Vector::Zero(map_.op.rows)); }

  std::unique_ptr<Estimator> with_data(Data data, Monitor& side) override {
    return std::make_unique<SingleIndex>(map_, request_, targets_.with(std::move(data)), side,
                                         random.fork());
  }

  double distance(const Vector& x, const Vector& home) const override {
    return std::min(ff::distance(x, home), is_even_ ? norm(x + home) : INFINITY) / norm(home);
  }

  Vector perturbed(const Vector& x, double size) override {
    return perturbed_in_whitened(*this, x, size, random);
  }

  bool precondition() override {
    map_.whiten(random.fork());
    return true;
  }

  std::vector<StartRule> starts() override {
    return {{"moments", true, 1, [this](int) { return minimize_from(start(Start::kAuto)); }},
            {"random", true, StartRule::kAnyNumber,
             [this](int) { return minimize_from(start(Start::kRandom)); }}};
  }

  Outcome refit(Vector& x, const Effort& effort) override {
    Goal aim = goal(x, effort);
    if (!effort.misfit) aim.residual = exact_goal().residual;
    return descend(*this, x, {aim, inverse_curvature(x), effort.finished});
  }

  Minimum first_attempt() {
    Vector x = start(request_.start);
    if (request_.method.automatic()) {
      const Outcome outcome = refit(x, {.iterations = kFirstAttemptIterations});
      return {x, outcome, census(x)};
    }
    Value value{};
    const Objective objective = [&](const Vector& at, Vector& gradient) {
      value = evaluate(at, gradient);
      return value;
    };
    const StepRule rule =
        gradient_descent(objective, request_.method["step"] * inverse_curvature(x));
    const Misfit misfit =
        iterate(rule, x, exact_goal(), monitor, [&](const Vector& at, double fit) {
          return monitor.step(fit, [&] { return snapshot(at); });
        });
    return {x, {{value.loss, misfit.residual}, !monitor.halted()}, census(x)};
  }

  // Whether the outcomes lie at the link's bounds, and the fit has followed them there.
  bool is_separated(const Vector& x) const {
    if (request_.custom || is_linear()) return false;
    const auto y = targets_.values.array() * targets_.unit;
    const bool at_bounds = request_.link == Link::kLogistic
                               ? (y <= 0 || y >= 1 - kRoundingOfALink).all()
                               : (y <= 0).all();
    return at_bounds &&
           (map_.forward(x).array().abs() > kSaturated).count() > kSaturatedShare * map_.op.rows;
  }

  // Through a link that saturates, noise can draw a fit out to many times the true length, and
  // rehearsals around it stay out there. The truth lies above the least loss by a chi-square of the
  // unknowns; this tells whether half of the fit does so too.
  bool may_be_twice_too_long(const Minimum& fit) {
    if (is_linear() || fit.census.spare() <= 0 || monitor.halted() || is_exact(fit)) return false;
    Vector u = map_.forward(fit.x);
    Vector half = u / 2;
    const double least = to_slopes(u).value;
    return to_slopes(half).value - least < least * fit.census.unknowns / fit.census.spare();
  }

  Vector answer(Vector x) const {
    if (is_even_) canonicalize(x, false, 1);
    return snapshot(x)[0];
  }

 private:
  Value evaluate(const Vector& x, Vector& gradient) override {
    Sums sums;
    if (request_.custom) {
      Vector u = map_.forward(x);
      sums = to_slopes(u);
      gradient = map_.adjoint(u);
    } else {
      sums = map_.evaluate(x, loss(), &gradient);
    }
    return {sums.value, targets_.relative(sums.misfit) / size_};
  }

  std::vector<Vector> snapshot(const Vector& x) const override {
    return {x * (unit_ * map_.op.gain)};
  }
  void to_whitened(Vector& x) const override { map_.geometry().to_whitened(x); }
  void from_whitened(Vector& z) const override { map_.geometry().to_signal(z); }
  void pull_back(Vector& gradient) const override { map_.geometry().pull_back(gradient); }

  bool is_too_rough(const Vector& x, double misfit, bool final) const override {
    Vector z = x;
    to_whitened(z);
    return map_.is_too_rough(x, misfit * std::min(1.0, norm(z)), final);
  }
  void sharpen(const Vector& x) override { map_.sharpen(x); }

  bool is_linear() const { return !request_.custom && request_.link == Link::kIdentity; }
  Goal exact_goal() const {
    return census({}).goal(monitor.controls().tol / kTolMargin, precision);
  }

  Loss loss() const {
    // Only these links can give a mean of 0 or less, where a likelihood must be continued.
    constexpr double kLeastMean = 1e-6;
    const double floor = request_.custom || is_linear() ? kLeastMean * size_ : 1e-100;
    return {.kind = LossKind::kSingleIndex,
            .constants = {floor},
            .link = request_.custom ? Link::kIdentity : request_.link,
            .likelihood = likelihood_,
            .data = y_.data(),
            .weight = targets_.weights.data(),
            .stride = map_.op.rows};
  }

  // Through the link, in the units of the targets.
  Vector means(Vector u) const {
    Vector derivative;
    if (request_.custom) {
      request_.custom(u, derivative);
    } else if (request_.link == Link::kLogistic) {
      u = u.array().logistic();
    } else if (request_.link == Link::kExp) {
      u = u.array().exp();
    }
    return u / size_;
  }

  // Rewrites u to the slopes of the loss in u.
  Sums to_slopes(Vector& u) const {
    if (!request_.custom) return map_.op.apply_loss(loss(), u);
    Vector derivative;
    request_.custom(u, derivative);
    const Sums sums = map_.op.apply_loss(loss(), u);
    u.array() *= derivative.array();
    return sums;
  }

  // From the second derivatives of the loss in u, by differences.
  double inverse_curvature(const Vector& x) const {
    constexpr double kStep = 1e-4;
    Vector here = norm(x) > 0 ? map_.forward(x) : Vector::Zero(map_.op.rows);
    Vector there = here.array() + kStep;
    to_slopes(here);
    to_slopes(there);
    const double bend = (there - here).cwiseAbs().sum() / kStep;
    return 1 / (bend > 1e-100 && bend < 1e100 ? bend : targets_.count);
  }

  bool has_even_link() const {
    Vector u = Vector::LinSpaced(map_.op.rows, 0.1, 3);
    Vector mirrored = -u;
    Vector derivative;
    request_.custom(u, derivative);
    request_.custom(mirrored, derivative);
    return (u - mirrored).norm() <= kRoundingOfALink * u.norm();
  }

  Vector random_direction() {
    Vector z = random_vector(map_.op.cols, random) / std::sqrt(map_.op.cols);
    from_whitened(z);
    return z;
  }

  // The first moment shows the odd part of a link, and the second its even part (Li 1992).
  std::vector<Vector> moment_directions() {
    constexpr Index kLanczosSteps = 12;
    const Vector weights = data().weights;
    const Vector centred =
        (y_.array() - y_.dot(weights) / targets_.count) * weights.array() / size_;
    std::vector<Vector> directions{map_.adjoint(centred)};
    pull_back(directions[0]);
    from_whitened(directions[0]);
    for (const double sign : {1.0, -1.0}) {
      const Vector bounded = (sign * centred).array().tanh();
      Monitor side = monitor.aside(kLanczosSteps);
      directions.push_back(
          leading_eigenspace(map_.op, bounded.data(), 1, {}, 0, side, random.fork()).vectors);
    }
    return directions;
  }

  // The multiple of any of the directions with the least loss, on a geometric grid of sizes of u.
  Vector best_multiple(const std::vector<Vector>& directions) const {
    constexpr double kShortest = 0.1;
    constexpr double kLongest = 1e3;
    constexpr double kRatio = 1.6;
    Vector best = Vector::Zero(map_.op.cols);
    double least = INFINITY;
    for (const Vector& direction : directions) {
      const Vector u = map_.forward(direction);
      const double size = u.norm() / std::sqrt(map_.op.rows);
      for (double length = kShortest; size > 0 && length < kLongest; length *= kRatio) {
        for (const double step : {length / size, -length / size}) {
          Vector trial = step * u;
          const double value = to_slopes(trial).value;
          if (!(value < least)) continue;
          least = value;
          best = step * direction;
        }
      }
    }
    return best;
  }

  Vector start(Start kind) {
    if (kind == Start::kGiven) return request_.init / (unit_ * map_.op.gain);
    if (request_.custom) {
      return best_multiple(kind == Start::kRandom ? std::vector{random_direction()}
                                                  : moment_directions());
    }
    Vector x = kind == Start::kRandom ? random_direction() : Vector::Zero(map_.op.cols);
    // Under the identity link a likelihood has no meaning at 0; and the squared loss on
    // exponentials is steep and not convex. The link's canonical loss leads close to either.
    const bool steep = request_.link == Link::kExp && likelihood_ == Likelihood::kGaussian &&
                       request_.method.automatic() && y_.minCoeff() >= 0;
    if (steep || (is_linear() && likelihood_ != Likelihood::kGaussian)) {
      likelihood_ = steep ? Likelihood::kPoisson : Likelihood::kGaussian;
      refit(x, {.patience = kPreludePatience, .iterations = kFirstAttemptIterations});
      likelihood_ = request_.likelihood;
    }
    return x;
  }

  Conditioned map_;
  const IndexRequest& request_;
  const Targets targets_;
  // The user's y that is 1 here: only under the identity link does its scale carry over to x.
  const double unit_;
  const double size_;  // the root mean square of our y
  const Vector y_;
  Likelihood likelihood_;
  const bool is_even_;
};

}  // namespace

SignalResult fit_single_index(const Operator& op, const IndexRequest& request) {
  const bool automatic = request.method.automatic();
  Monitor monitor(request.controls);
  SingleIndex model(Conditioned(op, monitor, automatic), request,
                    Targets(request.data, op.rows, false), monitor, Random(request.controls.seed));
  Minimum first = model.first_attempt();
  auto [fit, evidence] =
      automatic ? solve(model, std::move(first)) : assess(model, std::move(first));
  evidence.separated = model.is_separated(fit.x);
  if (model.may_be_twice_too_long(fit)) evidence.error = 1;
  const Report report = conclude(monitor, evidence, kAdvice, summary(evidence));
  return {report, model.answer(std::move(fit.x)), reported_error(report, evidence)};
}

}  // namespace ff
