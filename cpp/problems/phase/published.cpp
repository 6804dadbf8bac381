#include "problems/phase/published.hpp"

#include <cmath>
#include <numeric>
#include <stdexcept>

#include "operators/whitening.hpp"
#include "problems/phase/descent.hpp"
#include "problems/phase/estimator.hpp"
#include "problems/phase/late_threshold.hpp"
#include "problems/phase/outliers.hpp"
#include "problems/phase/starts.hpp"
#include "solve/eigenspace.hpp"

namespace ff {
namespace {

class Rules {
 public:
  Rules(const Model& model, Signal& signal)
      : model_(model), op_(model.op), method_(model.request.method), signal_(signal) {}

  StepRule choose() {
    using enum LateThreshold::Statistic;
    switch (method_.algorithm) {
      case Algorithm::kTwf:
        return truncated(kMeanIntensityMisfit);
      case Algorithm::kMedianTwf:
        return truncated(kMedianIntensityMisfit);
      case Algorithm::kMedianRwf:
        return truncated(kMedianAmplitudeMisfit);
      case Algorithm::kRwf:
        return gated(0, 0);
      case Algorithm::kTaf:
      case Algorithm::kSparta:
        return gated(1 / (1 + method_["gamma"]), 0);
      case Algorithm::kRaf:
        return gated(0, method_["beta"]);
      case Algorithm::kKaczmarz:
        return kaczmarz();
      case Algorithm::kGs:
        return alternate();
      case Algorithm::kWf:
      case Algorithm::kGd:
      case Algorithm::kPerturbedGd:
      case Algorithm::kTrustRegion:
        return wirtinger();
      default:
        throw std::invalid_argument("this method does not retrieve phase");
    }
  }

 private:
  // Keeps a gradient within the support, and real if the signal is.
  void confine(Vector& gradient) const {
    const Vector& free = model_.prior.free;
    if (free.size())
      as_matrix<double>(gradient.data(), free.size(), model_.prior.rank).array().colwise() *=
          free.array();
  }

  Value evaluate(const Vector& x, const Loss& loss, Vector& gradient) const {
    const Sums sums = op_.evaluate(x, loss, &gradient);
    signal_.monitor.count_passes(1);
    confine(gradient);
    return {sums.value, signal_.relative(sums.misfit)};
  }

  // The intensity loss; steps are in units of 1 / (m mean(y)), or of 1 / m for columns of norm 1.
  StepRule wirtinger() const {
    Loss loss = signal_.loss(LossKind::kIntensity);
    loss.data = signal_.intensity(model_);
    const double unit =
        (method_.algorithm == Algorithm::kGd ? model_.prior.rank : 1) / signal_.energy;
    const Objective objective = [this, loss](const Vector& x, Vector& gradient) {
      return evaluate(x, loss, gradient);
    };
    if (method_.algorithm == Algorithm::kWf && method_.has_default_step)
      return guarded(objective, method_["step"] * unit);
    return smooth_rule(method_, objective, {signal_.typical(), unit, op_.precision},
                       signal_.random.fork());
  }

  // A spectral start can lean on one row, where the quartic loss is too steep for the usual step.
  // A step that raises the loss is retaken at a quarter of its length, which then grows back.
  static StepRule guarded(Objective objective, double usual) {
    static constexpr double kTolerated = 1.1;
    static constexpr double kRegrowth = 1.2;
    return [objective, usual, step = usual, from = Vector(), slope = Vector(),
            last = Value{INFINITY, 0}](const Vector& x, Vector& next) mutable {
      const Value value = objective(x, next);
      if (value.loss <= kTolerated * last.loss || from.size() == 0) {
        from = x;
        slope = next;
        last = value;
        step = std::min(usual, kRegrowth * step);
      } else {
        step /= 4;
      }
      combine(next, 1, from, -step, slope);
      return Misfit{value.residual};
    };
  }

  StepRule gated(double least_share, double beta) const {
    Loss loss = signal_.loss(LossKind::kGatedAmplitude);
    std::ranges::copy(std::array<double, 3>{least_share, INFINITY, beta}, loss.constants);
    return gradient_descent(
        [this, loss](const Vector& x, Vector& gradient) { return evaluate(x, loss, gradient); },
        method_["step"] / signal_.mass);
  }

  StepRule truncated(LateThreshold::Statistic statistic) const {
    using enum LateThreshold::Statistic;
    return [this, statistic, late = LateThreshold(op_, statistic)](const Vector& x,
                                                                   Vector& next) mutable {
      Loss loss = signal_.loss(LossKind::kGatedAmplitude);
      const double size = std::max(norm(x), 1e-150), threshold = method_["threshold"];
      Sums sums;
      if (statistic == kMedianAmplitudeMisfit) {
        sums = late.gradient(x, loss, 1, threshold, next);
      } else {
        loss.data = signal_.intensity(model_);
        sums = late.gradient(x, truncated_loss(loss, size, method_["lower"], method_["upper"]), 2,
                             threshold / size, next);
      }
      signal_.monitor.count_passes(late.passes());
      confine(next);
      combine(next, 1, x, -method_["step"] / signal_.mass, next);
      Misfit misfit{signal_.relative(sums.misfit)};
      if (statistic != kMeanIntensityMisfit) {
        misfit.level =
            1.5 * late.statistic() / (statistic == kMedianAmplitudeMisfit ? size : size * size);
      }
      return misfit;
    };
  }

  // An iteration is one pass over the rows, in a new random order.
  StepRule kaczmarz() const {
    if (!op_.has_rows())
      throw std::invalid_argument(
          "method \"kaczmarz\" needs single rows of A, which only an array or a sparse array "
          "gives");
    std::vector<Index> order(op_.rows);
    std::iota(order.begin(), order.end(), 0);
    return [this, order](const Vector& x, Vector& next) mutable {
      const double residual =
          signal_.relative(op_.evaluate(x, signal_.loss(LossKind::kAmplitude)).misfit);
      signal_.monitor.count_passes(2);
      signal_.random.shuffle(order);
      next = x;
      with_field(op_.complex, [&]<class S>(S) { project_on_rows<S>(order, next); });
      return Misfit{residual};
    };
  }

  template <class Scalar>
  void project_on_rows(const std::vector<Index>& order, Vector& x) const {
    Vector numbers(op_.length());
    const auto row = as_matrix<Scalar>(numbers.data(), op_.cols, 1).col(0);
    auto vectors = as_matrix<Scalar>(x.data(), op_.cols, model_.prior.rank);
    Eigen::VectorX<Scalar> u(model_.prior.rank);
    for (const Index i : order) {
      if (signal_.weight_of(i) == 0) continue;
      op_.read_row(i, numbers.data());
      for (Index r = 0; r < model_.prior.rank; ++r) u[r] = row.cwiseProduct(vectors.col(r)).sum();
      const double a = u.norm(), energy = op_.row_energy[i];
      if (a == 0 || energy == 0) continue;
      for (Index r = 0; r < model_.prior.rank; ++r)
        vectors.col(r) -= (1 - signal_.amplitude[i] / a) / energy * u[r] * row.conjugate();
      confine(x);
      if (i % 64 == 0) checkpoint();
    }
  }

  // The least-squares fit to b sgn(A x) is x - (A^H A)^-1 A^H (A x - b sgn(A x)).
  StepRule alternate() const {
    auto geometry = std::make_shared<Geometry>(plain_geometry(op_, model_.prior.free));
    if (geometry->isometric) {
      geometry->set_scale(op_.column_energy(nullptr, signal_.random), model_.prior.free, op_.rows);
    } else {
      if (op_.length() > kMaxFactorSize) {
        throw std::invalid_argument(
            format("method \"gs\" factors A^H A, for at most %td real unknowns; found %td",
                   kMaxFactorSize, op_.length()));
      }
      double passes = 0;
      factor_gram(op_, signal_.weight.data(), model_.prior.free, *geometry, passes);
      signal_.monitor.count_passes(passes);
    }
    return gradient_descent(
        [this, geometry](const Vector& x, Vector& gradient) {
          const Value value = evaluate(x, signal_.loss(LossKind::kAmplitude), gradient);
          geometry->pull_back(gradient);
          geometry->to_signal(gradient);
          return value;
        },
        1.0 / op_.rows);
  }

  const Model& model_;
  const Operator& op_;
  const Method& method_;
  Signal& signal_;
};

bool resists_outliers(const Method& method) {
  return method.algorithm == Algorithm::kMedianTwf || method.algorithm == Algorithm::kMedianRwf;
}

// The root of the mean intensity, which the median methods estimate from the median.
double start_norm(const Model& model, const Signal& signal) {
  if (!resists_outliers(model.request.method)) return signal.typical();
  std::vector<double> intensities;
  for (Index i = 0; i < signal.rows; ++i) {
    if (signal.is_observed(i)) intensities.push_back(square(signal.amplitude[i]));
  }
  return std::sqrt(median(intensities) / (model.width() == 1 ? 0.455 : std::log(2)));
}

void start_as_published(const Model& model, Signal& signal, Index index) {
  const PhaseRequest& request = model.request;
  const double size = start_norm(model, signal);
  Vector free = model.prior.free;
  if (request.start == Start::kRandom) {
    signal.x = random_vector(model.size(), signal.random);
    if (free.size()) signal.x.array() *= free.replicate(model.prior.rank, 1).array();
    signal.x *= size / norm(signal.x);
    return;
  }
  if (request.method.algorithm == Algorithm::kSparta) {
    free = free.size() ? likely_support(model, signal, model.prior.sparsity).cwiseProduct(free)
                       : likely_support(model, signal, model.prior.sparsity);
  }
  constexpr Index kMostSteps = 100;
  constexpr double kTol = 1e-3;
  Monitor monitor = signal.monitor.aside(kMostSteps);
  const Index count =
      std::min<Index>(model.prior.rank, free.size() ? Index(free.sum()) : model.op.cols);
  const Eigenspace top =
      leading_eigenspace(model.op, request.spectral_weights + index * signal.rows, count, free,
                         kTol, monitor, signal.random.fork());
  // With weights y / mean(y), the eigenvalues over m are 1 plus each vector's share of the energy,
  // or twice that share if real.
  Vector shares = Vector::Constant(count, 1.0 / count);
  if (request.method.algorithm == Algorithm::kGd)
    shares = (top.values.array() / signal.mass - 1).max(0) * model.op.parts() / 2;
  signal.x = Vector::Zero(model.size());
  as_matrix<double>(signal.x.data(), model.op.length(), count) =
      as_matrix<double>(top.vectors.data(), model.op.length(), count) *
      (size * shares.cwiseSqrt()).asDiagonal();
  if (model.prior.nonnegative && signal.x.sum() < 0) signal.x = -signal.x;
}

}  // namespace

Solution solve_as_published(const Model& model, Signal& signal, Index index) {
  Rules rules(model, signal);
  const StepRule rule = rules.choose();
  if (signal.x.size() == 0) start_as_published(model, signal, index);
  model.project(signal.x, model.prior.sparsity);
  const StepRule projected = [&](const Vector& x, Vector& next) {
    const Misfit misfit = rule(x, next);
    if (next.allFinite()) model.project(next, model.prior.sparsity);
    return misfit;
  };
  const Observer observer = [&](const Vector& x, double residual) {
    return signal.monitor.step(residual,
                               [&] { return std::vector{signal.in_user_units(model, x)}; });
  };
  signal.residual = iterate(model.constrained() ? projected : rule, signal.x, signal.goal(model),
                            signal.monitor, observer)
                        .residual;
  if (signal.monitor.halted()) return {signal.minimum(model), {.misfit = signal.residual}};

  signal.settled = true;
  signal.refinement.leave_coarse();
  measure(model, {&signal});
  if (resists_outliers(model.request.method) && !signal.is_exact(model)) {
    signal.set_weight(MisfitScale(model, signal).hard_weights());
    measure(model, {&signal});
  }
  PhaseEstimator estimator(model, signal);
  return assess(estimator, signal.minimum(model));
}

}  // namespace ff
