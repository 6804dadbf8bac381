// y = A(L R^H), from a spectral start (Tu and others, ICML 2016). Each factor's steps are scaled by
// the other's Gram matrix, which removes the condition number (Tong, Ma and Chi, JMLR 2021).
#include "problems/sensing/sensing.hpp"

#include "operators/dense.hpp"
#include "optimize/lbfgs.hpp"
#include "problems/lowrank/factored_descent.hpp"
#include "problems/lowrank/truncated_svd.hpp"
#include "solve/conditioned.hpp"
#include "solve/solve.hpp"

namespace ff {
namespace {

constexpr Advice kAdvice{"add measurements, or lower the rank", "check that A matches the data"};

// Residuals of the spectral start, for the automatic route and as published.
constexpr double kRoughStart = 0.1;
constexpr double kExactStart = 1e-8;
constexpr double kJitter = 0.01;  // moves a start off the saddle that a zero column is
// A component weaker than the misfit is scaled as if it were this share of that (Zhang, Fattahi
// and Zhang, NeurIPS 2021), until the misfit has fallen by `kRenewal` or `kRoundSteps` are taken.
constexpr double kDamping = 0.3;
constexpr double kRenewal = 20;
constexpr Index kRoundSteps = 60;
constexpr Index kLeastSquaresSteps = 100;  // At 1.5 rows an entry, these gain eight digits.
// Noise gives a matrix a largest singular value of sqrt(rows) + sqrt(cols) times its entries. By
// the corpus, this multiple of that is rare.
constexpr double kBeyondNoise = 1.15;

struct Arrangement {
  Index rows;
  Index cols;
  bool by_columns;  // the order in which the operator takes a matrix
};

template <class Scalar>
class Sensing final : public Estimator, Problem {
 public:
  using Estimator::monitor;
  using Math = Algebra<Scalar>;
  using Dense = MatrixOf<Scalar>;

  Sensing(const Conditioned& map, Arrangement layout, Index rank, const MatrixRequest& request,
          Targets targets, Monitor& monitor, Random random)
      : Estimator(monitor, random, map.op.precision, double(map.op.rows) * map.op.length()),
        Problem(monitor),
        map_(map, monitor),
        layout_(layout),
        request_(request),
        targets_(std::move(targets)),
        shape_{layout.rows, layout.cols, 0, map.op.complex} {
    shape_.pad_to(rank);
  }

  Census census(const Vector&) const override {
    return {targets_.informative,
            freedom(shape_.rows, shape_.cols, shape_.rank, shape_.complex, request_.psd)};
  }
  Data data() const override { return targets_.data(); }
  Vector predict(const Vector& x) override { return map_.forward(product(x), kPredictionMisfit); }

  std::unique_ptr<Estimator> with_data(Data data, Monitor& side) override {
    return std::make_unique<Sensing>(map_, layout_, shape_.rank, request_,
                                     targets_.with(std::move(data)), side, random.fork());
  }

  double distance(const Vector& x, const Vector& home) const override {
    const Vector reference = product(home);
    return (product(x) - reference).norm() / reference.norm();
  }

  bool precondition() override {
    map_.whiten(random.fork());
    preconditioned_ = true;
    return true;
  }

  std::vector<StartRule> starts() override {
    const bool is_determined = targets_.informative >= map_.op.length();
    return {
        {"spectral", true, 1, [this](int) { return minimize_from(start(Start::kAuto)); }},
        {"least squares", is_determined, 1, [this](int) { return minimize_from(unfactored()); }},
        {"random", true, StartRule::kAnyNumber,
         [this](int) { return minimize_from(start(Start::kRandom)); }}};
  }

  Outcome refit(Vector& x, const Effort& effort) override {
    const Goal final = goal(x, effort);
    const Index last = monitor.iterations() + effort.iterations;
    bool finished = false;
    const Finished watch = [&](const Vector& now, const Value& value) {
      finished = effort.finished && effort.finished(now, value);
      return finished;
    };
    Outcome outcome{{0, 1}};
    for (Index steps = kRoundSteps;; steps *= 2) {
      Goal round = final;
      round.iterations = last - monitor.iterations();
      const bool damped = rescale(x, outcome.value.residual);
      if (damped) {
        round.residual = std::max(final.residual, outcome.value.residual / kRenewal);
        round.iterations = std::min(round.iterations, steps);
      }
      outcome = descend(*this, x, {round, 0.5, watch});
      const double misfit = outcome.value.residual;
      if (!damped || finished || misfit <= final.residual) return outcome;
      if (outcome.settled && misfit > round.residual) return outcome;
      outcome.settled = false;
      if (monitor.iterations() >= last || !monitor.may_continue()) return outcome;
    }
  }

  Minimum first_attempt() {
    if (request_.method.automatic()) {
      Vector x = start(request_.start);
      const Outcome outcome = refit(x, {.iterations = kFirstAttemptIterations});
      return {x, outcome, census(x)};
    }
    double top = 0;
    Factors factors = starting(request_.start, kExactStart, top);
    double last_loss = 0;
    const DataTerm data_term = [&](const Factors& at, Factors& gradient, double& loss) {
      const Value value = term(at, gradient);
      loss = last_loss = value.loss;
      return Misfit{value.residual};
    };
    const Misfit misfit = descend_on_factors(
        {data_term, request_.psd, precision, goal({}), [&](Factors f) { return to_user(f); }},
        request_.method, top, factors, monitor, random.fork());
    const double loss = request_.psd ? last_loss / 2 : last_loss;
    return {join(factors, request_.psd), {{loss, misfit.residual}, !monitor.halted()}, census({})};
  }

  // A higher rank has fewer local minima, so its fit, cut back, may lead to a better one.
  std::vector<Vector> rivals(const Vector& x) override {
    std::optional<Wider> wider = widen(x);
    if (!wider) return {};
    if (request_.psd) {
      wider->factors.make_positive(shape_.rank);
    } else {
      wider->factors.balance(shape_.rank);
    }
    wider->factors.pad_to(shape_.rank);
    return {join(wider->factors, request_.psd)};
  }

  std::optional<RivalFit> higher_rank(const Minimum& fit) {
    const std::optional<Wider> wider = is_exact(fit) ? std::nullopt : widen(fit.x);
    if (!wider) return std::nullopt;
    const Vector own = product(fit.x);
    return RivalFit{Reason::kHigherRank, wider->census, wider->misfit,
                    (product(wider->factors) - own).norm() / own.norm()};
  }

  Factors answer(const Vector& x) const {
    return to_user(request_.method.automatic() ? balanced(x) : unpack(x));
  }

 private:
  struct Wider {
    Factors factors;
    Census census;
    double misfit;
  };

  // The fit with one more component, if what is left of the data shows one.
  std::optional<Wider> widen(const Vector& x) {
    if (shape_.rank >= std::min(shape_.rows, shape_.cols)) return std::nullopt;
    const Vector residuals = targets_.values - predict(x);
    if (targets_.relative(residuals.squaredNorm()) < kPredictionMisfit) return std::nullopt;
    const Dense left_over = back_project(residuals);
    const Factors top = leading_factors(left_over, 1, kRoughStart);
    const double edge = 1 / std::sqrt(shape_.rows) + 1 / std::sqrt(shape_.cols);
    const double by_noise = std::min(kBeyondNoise * edge, 1 / kBeyondNoise) * left_over.norm();
    if (!preconditioned_ && top.left.squaredNorm() < by_noise) return std::nullopt;
    Factors both = unpack(x);
    both.pad_to(shape_.rank + 1);
    both.left.tail(top.left.size()) = kJitter * top.left;
    both.right.tail(top.right.size()) = kJitter * top.right;
    Monitor side = monitor.aside(Effort().iterations);
    Sensing wider(map_, layout_, both.rank, request_, targets_, side, random.fork());
    const Minimum found = wider.minimize_from(join(both, request_.psd));
    return Wider{wider.unpack(found.x), found.census, found.misfit()};
  }

  Value evaluate(const Vector& x, Vector& gradient) override {
    Factors slopes = shape_;
    const Value value = term(unpack(x), slopes);
    gradient = join(slopes, request_.psd);
    return {request_.psd ? value.loss / 2 : value.loss, value.residual};
  }

  std::vector<Vector> snapshot(const Vector& x) const override {
    return to_user(unpack(x)).snapshot();
  }
  void to_whitened(Vector& x) const override { x.array() /= stretch_.array(); }
  void from_whitened(Vector& z) const override { z.array() *= stretch_.array(); }
  void pull_back(Vector& gradient) const override { gradient.array() *= stretch_.array(); }

  bool is_too_rough(const Vector& x, double misfit, bool final) const override {
    return map_.is_too_rough(product(x), misfit, final);
  }
  void sharpen(const Vector& x) override { map_.sharpen(product(x)); }

  // Balances the factors, and sets their scaling. Returns whether the damping matters.
  bool rescale(Vector& x, double misfit) {
    const Factors at = balanced(x);
    const Vector values = at.left_as<Scalar>().colwise().squaredNorm();
    const Vector scale = (values.array() + kDamping * misfit * values.norm() + 1e-100).rsqrt();
    x = join(at, request_.psd);
    stretch_.resize(x.size());
    stretch_.head(at.left.size()) = scale.transpose().replicate(at.rows * at.parts(), 1).reshaped();
    stretch_.tail(at.right.size()) =
        scale.transpose().replicate(at.cols * at.parts(), 1).reshaped();
    return values.minCoeff() < misfit * values.norm();
  }

  Factors unpack(const Vector& x) const {
    Factors factors = shape_;
    split(x, request_.psd, factors);
    return factors;
  }

  Factors balanced(const Vector& x) const {
    Factors factors = unpack(x);
    if (request_.psd) {
      factors.make_positive(factors.rank);
    } else {
      factors.balance(factors.rank);
    }
    factors.pad_to(shape_.rank);
    return factors;
  }

  double unit() const { return targets_.unit * map_.op.gain; }
  Factors to_user(Factors factors) const {
    factors.scale(unit());
    return factors;
  }

  // The matrix as the operator takes it.
  Vector product(const Vector& x) const { return product(unpack(x)); }
  Vector product(const Factors& f) const {
    return flatten(layout_.by_columns
                       ? Math::times(f.left_as<Scalar>(), Dense(f.right_as<Scalar>().adjoint()))
                       : Math::times(Dense(f.right_as<Scalar>().conjugate()),
                                     Dense(f.left_as<Scalar>().transpose())));
  }

  // From an adjoint product to a matrix on the scale of the unknown one.
  Dense as_dense(const Vector& flat) const {
    Dense m = layout_.by_columns
                  ? Dense(as_matrix<Scalar>(flat.data(), shape_.rows, shape_.cols))
                  : Dense(as_matrix<Scalar>(flat.data(), shape_.cols, shape_.rows).transpose());
    if (request_.psd) m = (m + m.adjoint()).eval() / 2;
    return m / targets_.count;
  }

  // Once A is whitened, this is near the least-squares matrix for those measurements.
  Dense back_project(Vector values) const {
    if (targets_.weights.size()) {
      values.array() *= targets_.weights.replicate(shape_.parts(), 1).array();
    }
    Vector flat = map_.adjoint(values);
    if (!map_.geometry().singular) {
      map_.geometry().pull_back(flat);
      map_.geometry().to_signal(flat);
    }
    return as_dense(flat);
  }

  Loss loss() const {
    return {
        .data = targets_.values.data(), .weight = targets_.weights.data(), .stride = map_.op.rows};
  }

  // The leading factors of the least-squares matrix of any rank. That problem is convex, whereas an
  // ill-conditioned A gives the factors many local minima.
  Vector unfactored() {
    const Geometry& geometry = map_.geometry();
    const Objective objective = [&](Vector flat, Vector& gradient) {
      geometry.to_signal(flat);
      const Sums sums = map_.op.evaluate(flat, loss(), &gradient);
      geometry.pull_back(gradient);
      monitor.count_passes(1);
      return Value{sums.value, targets_.relative(sums.misfit)};
    };
    Vector flat = Vector::Zero(map_.op.length());
    Goal aim = Census{targets_.informative, double(flat.size())}.goal(kExactStart, precision);
    aim.iterations = kLeastSquaresSteps;
    Monitor side = monitor.aside(kLeastSquaresSteps);
    minimize(objective, flat, 1 / targets_.count, aim, side, [](auto&&...) { return true; });
    geometry.to_signal(flat);
    const Dense matrix = as_dense(flat) * targets_.count;
    Factors factors = leading_factors(matrix, shape_.rank, kExactStart);
    factors.pad_to(shape_.rank);
    return join(factors, request_.psd);
  }

  Value term(const Factors& at, Factors& gradient) {
    Vector flat;
    const Sums sums = map_.evaluate(product(at), loss(), &flat);
    const Dense error = as_dense(flat);
    gradient.left = flatten(Math::times(error, at.right_as<Scalar>()));
    if (!request_.psd) gradient.right = flatten(Math::inner(error, at.left_as<Scalar>()));
    return {sums.value / targets_.count, targets_.relative(sums.misfit)};
  }

  Factors leading_factors(const Dense& matrix, Index rank, double tol) {
    const auto op =
        make_dense({reinterpret_cast<const char*>(matrix.data()), kFloat64, shape_.complex,
                    matrix.rows(), matrix.cols(), Index(matrix.rows() * sizeof(Scalar)), true},
                   Preparation::kNone);
    Monitor uncounted(request_.controls);  // These are no passes over A.
    return spectral_factors(*op, rank, request_.psd, tol, uncounted, random.fork());
  }

  Factors starting(Start kind, double tol, double& top) {
    MatrixRequest request = request_;
    request.start = kind;
    return starting_factors(request,
                            leading_factors(back_project(targets_.values), shape_.rank, tol),
                            unit(), random, top);
  }

  Vector start(Start kind) {
    double top = 0;
    Vector x = join(starting(kind, kRoughStart, top), request_.psd);
    if (kind != Start::kGiven || norm(x) == 0) {
      x += kJitter * std::sqrt(top / x.size()) * random_vector(x.size(), random);
    }
    return x;
  }

  Conditioned map_;
  const Arrangement layout_;
  const MatrixRequest& request_;
  const Targets targets_;
  Factors shape_;
  Vector stretch_;
  bool preconditioned_ = false;
};

template <class Scalar>
SensingResult sense_in(const Operator& op, Arrangement layout, const Targets& targets,
                       const MatrixRequest& request) {
  const bool automatic = request.method.automatic();
  Monitor monitor(request.controls);
  Sensing<Scalar> model(Conditioned(op, monitor, automatic), layout, *request.rank, request,
                        targets, monitor, Random(request.controls.seed));
  SensingResult result;
  if (targets.is_zero()) {
    result.report =
        conclude(monitor, {}, kAdvice, "every measurement is zero, so the matrix is zero");
    result.factors = {layout.rows, layout.cols, 0, op.complex};
    result.factors.pad_to(*request.rank);
    return result;
  }
  Minimum first = model.first_attempt();
  auto [fit, evidence] =
      automatic ? solve(model, std::move(first)) : assess(model, std::move(first));
  if (const auto rival = monitor.halted() ? std::nullopt : model.higher_rank(fit)) {
    weigh_rival_model(fit, *rival, evidence);
  }
  result.report = conclude(monitor, evidence, kAdvice, summary(evidence));
  result.factors = model.answer(fit.x);
  result.noise = fit.census.noise(fit.misfit()) * targets.unit;
  // Least squares on a share of the entries leaves a squared error of noise^2 freedom / share.
  Factors spectrum = result.factors;
  const double error = reported_error(result.report, evidence) * spectrum.balance(0).stableNorm();
  const double share =
      square(result.noise / error) * freedom(layout.rows, layout.cols, *request.rank, false, false);
  if (share > 0 && std::isfinite(share)) result.share = share;
  return result;
}

}  // namespace

SensingResult sense(const Operator& op, Index rows, Index cols, bool by_columns, Vector data,
                    const MatrixRequest& request) {
  const Targets targets(std::move(data), op.rows, op.complex);
  return with_field(op.complex, [&]<class S>(S) {
    return sense_in<S>(op, {rows, cols, by_columns}, targets, request);
  });
}

}  // namespace ff
