// With unitary transforms, the spectrum of y is (F A x) (F B h) row by row. A has entries of mean
// square 1 and B columns of norm 1, so that the curvature in x is about |h|^2, and in h |x|^2.
// The spectral start and the scaled descent are those of Li, Ling, Strohmer and Wei (2019) and of
// Ma, Wang, Chi and Chen (2020).
#include "problems/deconvolution/deconvolution.hpp"

#include <array>

#include "linalg/canonical.hpp"
#include "linalg/lanczos.hpp"
#include "problems/deconvolution/transform.hpp"
#include "solve/conditioned.hpp"
#include "solve/solve.hpp"

namespace ff {
namespace {

constexpr Advice kAdvice{"add measurements, or use fewer columns in A and B",
                         "check that A and B match the data"};

// Residuals of the spectral start: for a first attempt, for a later one, and as published.
constexpr double kRoughStart = 0.2;
constexpr double kFineStart = 0.01;
constexpr double kExactStart = 1e-6;
// Small random starts, like spectral ones, grow along the strongest direction first.
constexpr double kRandomStartSize = 0.3;

// One of the two vectors, with its map. The unknown holds them one after the other.
struct Factor {
  Conditioned map;
  Index offset;
  Index size;
  double scale;
  Transform transform;

  Vector of(const Vector& both) const { return both.segment(offset, size); }
  Spectrum spectrum(const Vector& v) { return transform.forward(map.forward(v), scale); }
  // The adjoint of `spectrum`, at residual conj(other).
  Vector pull(const Spectrum& residual, const Spectrum& other) {
    return map.adjoint(transform.backward(residual * other.conjugate(), scale));
  }

  // Complex entries, whichever way the operator lays them out.
  Eigen::VectorXcd entries(const Vector& both) const {
    const Index cols = map.op.cols;
    if (map.op.complex) return as_matrix<Complex>(both.data() + offset, cols, 1);
    Eigen::VectorXcd result = both.segment(offset, cols).cast<Complex>();
    if (size > cols) result.imag() = both.segment(offset + cols, cols);
    return result;
  }

  double whitened_norm(const Vector& both) const {
    Vector v = of(both);
    map.geometry().to_whitened(v);
    return norm(v);
  }
};

Vector joined(const Vector& x, const Vector& h) {
  Vector both(x.size() + h.size());
  both << x, h;
  return both;
}

class Deconvolution final : public Estimator, Problem {
 public:
  using Estimator::monitor;

  Deconvolution(const Conditioned& a, const Conditioned& b, const DeconvolutionRequest& request,
                Targets targets, Monitor& monitor, Random random)
      : Estimator(monitor, random, std::max(a.op.precision, b.op.precision),
                  double(a.op.rows) * (a.op.length() + b.op.length() + kTransformWork)),
        Problem(monitor),
        request_(request),
        rows_(a.op.rows),
        parts_(request.complex ? 2 : 1),
        a_{{a, monitor}, 0, a.op.cols * parts_, 1, {request.fourier, rows_, request.complex}},
        b_{{b, monitor},
           a_.size,
           b.op.cols * parts_,
           1 / std::sqrt(rows_),
           {request.fourier, rows_, request.complex}},
        targets_(std::move(targets)),
        data_(a_.transform.forward(targets_.values, 1 / std::sqrt(rows_))) {}

  Census census(const Vector&) const override {
    return {targets_.informative, double(a_.size + b_.size - parts_)};
  }
  Data data() const override { return targets_.data(); }

  Vector predict(const Vector& both) override {
    if (is_too_rough(both, kPredictionMisfit, true)) sharpen(both);
    const auto [first, second] = spectra(both);
    return a_.transform.backward(first * second, std::sqrt(rows_));
  }

  std::unique_ptr<Estimator> with_data(Data data, Monitor& side) override {
    return std::make_unique<Deconvolution>(a_.map, b_.map, request_, targets_.with(std::move(data)),
                                           side, random.fork());
  }

  // Of the outer products: x h^T - x0 h0^T splits into two orthogonal terms.
  double distance(const Vector& both, const Vector& home) const override {
    const Eigen::VectorXcd x = a_.entries(both);
    const Eigen::VectorXcd h = b_.entries(both);
    const Eigen::VectorXcd x0 = a_.entries(home);
    const Eigen::VectorXcd h0 = b_.entries(home);
    const Complex along = h0.dot(h) / h0.squaredNorm();
    return std::hypot((along * x - x0).norm() * h0.norm(), x.norm() * (h - along * h0).norm()) /
           (x0.norm() * h0.norm());
  }

  Vector perturbed(const Vector& both, double size) override {
    return perturbed_in_whitened(*this, balanced(both), size, random);
  }

  bool precondition() override {
    for (Factor* factor : {&a_, &b_}) factor->map.whiten(random.fork());
    return true;
  }

  std::vector<StartRule> starts() override {
    return {
        {"spectral", true, 1, [this](int) { return minimize_from(spectral_start(kFineStart)); }},
        {"random", true, StartRule::kAnyNumber,
         [this](int) { return minimize_from(random_start()); }}};
  }

  Outcome refit(Vector& both, const Effort& effort) override {
    both = balanced(both);
    return descend(*this, both, {goal(both, effort), 0.5, effort.finished});
  }

  Minimum first_attempt() {
    const bool automatic = request_.method.automatic();
    Vector both;
    if (request_.start == Start::kGiven && norm(request_.x) * norm(request_.h) > 0) {
      both = balanced(joined(request_.x / unit(), request_.h));
    } else if (request_.start == Start::kRandom) {
      both = random_start();
    } else {
      both = spectral_start(automatic ? kRoughStart : kExactStart);
    }
    const Outcome outcome = automatic ? refit(both, {.iterations = kFirstAttemptIterations})
                                      : descend_as_published(both);
    return {both, outcome, census(both)};
  }

  // Interleaved, with h of norm 1 and in its canonical phase.
  std::vector<Vector> snapshot(const Vector& both) const override {
    const Eigen::VectorXcd x = a_.entries(both);
    const Eigen::VectorXcd h = b_.entries(both);
    const auto flat = [&](const Eigen::VectorXcd& z) {
      return request_.complex ? flatten<Complex>(z) : Vector(z.real());
    };
    const Complex turn = canonical_phase(flat(h), request_.complex) / std::max(h.norm(), 1e-150);
    return {flat(x * (unit() / turn)), flat(h * turn)};
  }

 private:
  static constexpr Index kTransformWork = 200;  // multiplications that a row's FFTs take as long as

  Value evaluate(const Vector& both, Vector& gradient) override {
    const std::array<Spectrum, 2> pair = spectra(both);
    Spectrum error = pair[0] * pair[1] - data_;
    double energy = error.abs2().sum();
    if (targets_.weights.size()) {
      const Vector by_row = a_.transform.backward(error);
      const Vector weighted = by_row.cwiseProduct(targets_.weights.replicate(parts_, 1));
      energy = by_row.dot(weighted);
      error = a_.transform.forward(weighted);
    }
    gradient.resize(both.size());
    for_both([&](Factor& factor, Index k) {
      gradient.segment(factor.offset, factor.size) = factor.pull(error, pair[1 - k]);
    });
    return {energy / 2, targets_.relative(energy * rows_)};
  }

  void change(Vector& both, void (Geometry::*step)(Vector&) const) const {
    for (const Factor* factor : {&a_, &b_}) {
      Vector own = factor->of(both);
      (factor->map.geometry().*step)(own);
      both.segment(factor->offset, factor->size) = own;
    }
  }
  void to_whitened(Vector& both) const override { change(both, &Geometry::to_whitened); }
  void from_whitened(Vector& both) const override { change(both, &Geometry::to_signal); }
  void pull_back(Vector& gradient) const override { change(gradient, &Geometry::pull_back); }

  bool is_too_rough(const Vector& both, double misfit, bool final) const override {
    return std::ranges::any_of(std::array{&a_, &b_}, [&](const Factor* factor) {
      return factor->map.is_too_rough(factor->of(both), misfit * factor->whitened_norm(both),
                                      final);
    });
  }
  void sharpen(const Vector& both) override {
    for (Factor* factor : {&a_, &b_}) factor->map.sharpen(factor->of(both));
  }

  // Side by side, if the operators are too small to be split well.
  template <class Body>
  void for_both(const Body& body) {
    constexpr Index kWorthSplitting = 1 << 20;
    const auto task = [&](Index k) { body(k == 0 ? a_ : b_, k); };
    if (rows_ * std::max(a_.size, b_.size) <= kWorthSplitting) return parallel_for(2, task);
    task(0);
    task(1);
  }

  std::array<Spectrum, 2> spectra(const Vector& both) {
    std::array<Spectrum, 2> pair;
    for_both([&](Factor& factor, Index k) { pair[k] = factor.spectrum(factor.of(both)); });
    return pair;
  }

  // The same outer product, from vectors of equal norm in whitened variables.
  Vector balanced(const Vector& both) const {
    const double x = a_.whitened_norm(both);
    const double h = b_.whitened_norm(both);
    const double ratio = x > 0 && h > 0 ? std::sqrt(x / h) : 1;
    return joined(a_.of(both) / ratio, b_.of(both) * ratio);
  }

  // The user's x h^T is this times ours.
  double unit() const { return targets_.unit * a_.map.op.gain * (b_.map.op.gain * b_.scale); }

  // The top singular triple of A^H diag(y) conj(B) in whitened variables, which estimates x h^T.
  Vector spectral_start(double tol) {
    constexpr int kMostSteps = 60;
    const Spectrum y = data_ * (rows_ / targets_.count);
    const auto partner = [&](Factor& from, Factor& to, Vector z) {
      from.map.geometry().to_signal(z);
      Vector image = to.pull(y, from.spectrum(z));
      to.map.geometry().pull_back(image);
      return image;
    };
    Lanczos<double> lanczos(a_.size, 1, 1, random.fork());
    for (int step = 0; step < kMostSteps; ++step) {
      Matrix products = lanczos.block();
      for (auto column : products.colwise()) column = partner(b_, a_, partner(a_, b_, column));
      lanczos.tell(std::move(products));
      if (lanczos.exhausted()) break;
      if (step > 0 && lanczos.residuals()[0] <= tol * lanczos.values()[0]) break;
    }
    const Vector x = lanczos.vectors();
    const Vector h = partner(a_, b_, x);
    const double root = std::sqrt(std::max(norm(h), 1e-100));
    Vector both = joined(x * root, h / root);
    from_whitened(both);
    return both;
  }

  Vector random_start() {
    const Vector x = random_vector(a_.size, random).normalized();
    const Vector h = random_vector(b_.size, random).normalized();
    Vector both = kRandomStartSize * joined(x, h);
    from_whitened(both);
    return both;
  }

  // Gradient descent, with each vector's step divided by the other's squared norm.
  Outcome descend_as_published(Vector& both) {
    const double step = request_.method["step"] * rows_ / targets_.count;
    Value value{};
    const StepRule rule = [&](const Vector& at, Vector& next) {
      value = evaluate(at, next);
      next = at - step * joined(a_.of(next) / b_.of(at).squaredNorm(),
                                b_.of(next) / a_.of(at).squaredNorm());
      return Misfit{value.residual};
    };
    const Misfit misfit =
        iterate(rule, both, goal(both), monitor, [&](const Vector& at, double fit) {
          return monitor.step(fit, [&] { return snapshot(at); });
        });
    return {{value.loss, misfit.residual}, !monitor.halted()};
  }

  const DeconvolutionRequest& request_;
  const Index rows_;
  const Index parts_;
  Factor a_;
  Factor b_;
  const Targets targets_;
  const Spectrum data_;  // of norm 1
};

}  // namespace

SignalResult deconvolve(const Operator& a, const Operator& b, const DeconvolutionRequest& request) {
  Monitor monitor(request.controls);
  Targets targets(request.data, a.rows, request.complex);
  if (targets.is_zero()) {
    const Index parts = request.complex ? 2 : 1;
    return {
        conclude(monitor, {}, kAdvice, "every measurement is zero, so x and h are taken as zero"),
        Vector::Zero(a.cols * parts), 0, Vector::Zero(b.cols * parts)};
  }
  // A pass is a product with both matrices. Only A's counts it, as B may be on another thread.
  const bool automatic = request.method.automatic();
  Deconvolution model(Conditioned(a, monitor, automatic), Conditioned(b, monitor, automatic, false),
                      request, std::move(targets), monitor, Random(request.controls.seed));
  Minimum first = model.first_attempt();
  const auto [fit, evidence] =
      automatic ? solve(model, std::move(first)) : assess(model, std::move(first));
  const Report report = conclude(monitor, evidence, kAdvice, summary(evidence));
  const std::vector<Vector> answer = model.snapshot(fit.x);
  return {report, answer[0], reported_error(report, evidence), answer[1]};
}

}  // namespace ff
