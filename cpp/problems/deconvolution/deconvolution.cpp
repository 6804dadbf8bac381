// With unitary transforms, the spectrum of y is (F A x) (F B h) row by row. A has entries of mean
// square 1 and B columns of norm 1, so that the curvature in x is about |h|^2, and in h |x|^2.
#include "problems/deconvolution/deconvolution.hpp"

#include <array>

#include "data/targets.hpp"
#include "linalg/canonical.hpp"
#include "linalg/lanczos.hpp"
#include "operators/refinement.hpp"
#include "operators/whitening.hpp"
#include "optimize/lbfgs.hpp"
#include "solve/multistart.hpp"

namespace ff {
namespace {

using Spectrum = Eigen::ArrayXcd;

// Between planar signals, real or complex, and their unitary spectra.
class Transform {
 public:
  Transform(const Fourier& fourier, Index size, bool complex)
      : fourier_(fourier),
        size_(size),
        complex_(complex),
        near_(fourier.pitch),
        far_(fourier.pitch) {}

  // Of the signal times `factor`.
  Spectrum forward(const Vector& signal, double factor = 1) {
    auto near = Spectrum::Map(near_.data(), size_);
    near.real() = factor / std::sqrt(size_) * signal.head(size_);
    near.imag() = (complex_ ? factor / std::sqrt(size_) : 0) * signal.tail(size_);
    fourier_.forward(near_.data(), far_.data());
    return Spectrum::Map(far_.data(), size_);
  }

  template <class Expression>
  Vector backward(const Expression& spectrum, double factor = 1) {
    Spectrum::Map(far_.data(), size_) = spectrum;
    fourier_.backward(far_.data(), near_.data());
    const auto near = Spectrum::Map(near_.data(), size_);
    Vector signal(size_ * (complex_ ? 2 : 1));
    signal.head(size_) = factor / std::sqrt(size_) * near.real();
    if (complex_) signal.tail(size_) = factor / std::sqrt(size_) * near.imag();
    return signal;
  }

 private:
  Fourier fourier_;
  Index size_;
  bool complex_;
  Buffer<Complex> near_, far_;
};

// One of the two vectors, in whitened variables.
struct Factor {
  const Operator& op;
  Index size;
  double scale;
  Transform transform;
  Refinement refinement{op};
  Geometry geometry = {};

  Vector unwhitened(Vector z) const { return geometry.to_signal(z), z; }
  Spectrum spectrum(const Vector& z) {
    return transform.forward(refinement.forward(unwhitened(z)), scale);
  }
  // The adjoint of `spectrum`, at residual conj(other).
  Vector pull(const Spectrum& residual, const Spectrum& other) {
    Vector gradient =
        refinement.current().adjoint(transform.backward(residual * other.conjugate(), scale));
    return geometry.pull_back(gradient), gradient;
  }

  // Complex entries, whichever way the operator lays them out.
  Eigen::VectorXcd entries(const Vector& v) const {
    if (op.complex) return as_matrix<Complex>(v.data(), op.cols, 1);
    Eigen::VectorXcd result = v.head(op.cols).cast<Complex>();
    if (size > op.cols) result.imag() = v.tail(op.cols);
    return result;
  }
};

class Deconvolution {
 public:
  Deconvolution(const Operator& a, const Operator& b, const DeconvolutionRequest& request)
      : request_(request),
        rows_(a.rows),
        parts_(request.complex ? 2 : 1),
        a_{a, a.cols * parts_, 1, {request.fourier, rows_, request.complex}},
        b_{b, b.cols * parts_, 1 / std::sqrt(rows_), {request.fourier, rows_, request.complex}},
        targets_(request.data, rows_, request.complex),
        data_(a_.transform.forward(targets_.values, 1 / std::sqrt(rows_))),
        census_{targets_.informative, double(a_.size + b_.size - parts_)},
        precision_(std::max(a.precision, b.precision)),
        monitor_(request.controls),
        random_(request.controls.seed) {}

  DeconvolutionResult run() {
    if (targets_.is_zero()) {
      return {unjudged(monitor_, 0, Status::kConverged,
                       "every measurement is zero, so x and h are taken as zero"),
              Vector::Zero(a_.op.cols * parts_), Vector::Zero(b_.op.cols * parts_)};
    }
    const Found found =
        search({census_, precision_, request_.method.automatic() ? 10 : 1,
                [&](int attempt, Vector& v) { return solve(attempt, v); },
                [&](const Vector& v, const Vector& home) { return distance(v, home); },
                [&](Vector& v, const Vector& home, const Observer& going) {
                  const auto [first, second] = spectra(whitened(home));
                  const Spectrum data = first * second;
                  const Controls limits{.max_iter = 2000, .callback = {}};
                  Monitor quiet(limits);
                  v = whitened(v);
                  const double residual =
                      descend(v, data, 2000, quiet, [&](const Vector& now, double misfit) {
                        return going(unwhitened(now), misfit);
                      });
                  v = unwhitened(v);
                  return residual;
                }},
               monitor_, random_.fork());
    std::vector<Vector> answer = to_user(found.x);
    const double error = found.ambiguity || monitor_.halted()
                             ? 1
                             : std::max(found.residual * 0.1, census_.error(found.residual)) *
                                   std::max(a_.geometry.amplification(found.x.head(a_.size)),
                                            b_.geometry.amplification(found.x.tail(b_.size)));
    const std::string summary = format(
        "converged to a misfit of %.3g; expect a relative error near %.2g", found.residual, error);
    return {unjudged(monitor_, found.residual,
                     found.ambiguity ? Status::kAmbiguous : Status::kConverged,
                     found.ambiguity.value_or(summary)),
            answer[0], answer[1], error};
  }

 private:
  // Calls body(0) and body(1): side by side, if the operators are too small to be split well.
  template <class Body>
  void for_both(const Body& body) const {
    if (rows_ * std::max(a_.size, b_.size) <= 1 << 20) return parallel_for(2, body);
    body(0), body(1);
  }

  std::array<Spectrum, 2> spectra(const Vector& z) {
    std::array<Spectrum, 2> both;
    for_both([&](Index k) {
      both[k] = k ? b_.spectrum(z.tail(b_.size)) : a_.spectrum(z.head(a_.size));
    });
    return both;
  }

  static Vector joined(const Vector& x, const Vector& h) {
    return (Vector(x.size() + h.size()) << x, h).finished();
  }
  Vector unwhitened(const Vector& z) const {
    return joined(a_.unwhitened(z.head(a_.size)), b_.unwhitened(z.tail(b_.size)));
  }
  Vector whitened(const Vector& v) const {
    Vector x = v.head(a_.size), h = v.tail(b_.size);
    a_.geometry.to_whitened(x);
    b_.geometry.to_whitened(h);
    const double ratio = norm(x) > 0 && norm(h) > 0 ? std::sqrt(norm(x) / norm(h)) : 1;
    return joined(x / ratio, h * ratio);
  }

  // The user's x h^T is this times ours.
  double unit() const { return targets_.unit * a_.op.gain * (b_.op.gain * b_.scale); }

  // Interleaved, with h of norm 1 and in its canonical phase.
  std::vector<Vector> to_user(const Vector& v) const {
    Eigen::VectorXcd x = a_.entries(v.head(a_.size)), h = b_.entries(v.tail(b_.size));
    const auto flat = [&](const Eigen::VectorXcd& z) {
      return request_.complex ? flatten<Complex>(z) : Vector(z.real());
    };
    const Complex turn = canonical_phase(flat(h), request_.complex) / std::max(h.norm(), 1e-150);
    return {flat(x * (unit() / turn)), flat(h * turn)};
  }

  // Of the outer products: x h^T - x0 h0^T splits into two orthogonal terms.
  double distance(const Vector& v, const Vector& home) const {
    const auto x = a_.entries(v.head(a_.size)), h = b_.entries(v.tail(b_.size));
    const auto x0 = a_.entries(home.head(a_.size)), h0 = b_.entries(home.tail(b_.size));
    const Complex along = h0.dot(h) / h0.squaredNorm();
    return std::hypot((along * x - x0).norm() * h0.norm(), x.norm() * (h - along * h0).norm()) /
           (x0.norm() * h0.norm());
  }

  Value evaluate(const Vector& z, const Spectrum& data, Vector& gradient) {
    const std::array<Spectrum, 2> both = spectra(z);
    Spectrum error = both[0] * both[1] - data;
    if (targets_.weights.size()) {
      error = a_.transform.forward(
          a_.transform.backward(error).cwiseProduct(targets_.weights.replicate(parts_, 1)));
    }
    gradient.resize(z.size());
    for_both([&](Index k) {
      (k ? gradient.tail(b_.size) : gradient.head(a_.size)) =
          (k ? b_ : a_).pull(error, both[1 - k]);
    });
    monitor_.count_passes(2);
    const double energy = error.abs2().sum();
    return {energy / 2, targets_.relative(energy * rows_)};
  }

  // The top singular triple of A^H diag(y) conj(B), which estimates x h^T.
  Vector spectral_start(double tol) {
    const Spectrum y = data_ * (rows_ / targets_.count);
    const auto partner = [&](Factor& from, Factor& to, const Vector& z) {
      return to.pull(y, from.spectrum(z));
    };
    Lanczos<double> lanczos(a_.size, 1, 1, random_.fork());
    for (int step = 0;
         step < 60 && (step < 2 || lanczos.residuals()[0] > tol * lanczos.values()[0]) &&
         !(step && lanczos.exhausted());
         ++step) {
      Matrix products = lanczos.block();
      for (auto column : products.colwise()) column = partner(b_, a_, partner(a_, b_, column));
      lanczos.tell(std::move(products));
      monitor_.count_passes(2);
    }
    const Vector x = lanczos.vectors(), h = partner(a_, b_, x);
    const double root = std::sqrt(std::max(norm(h), 1e-100));
    return joined(x * root, h / root);
  }

  double solve(int attempt, Vector& v) {
    const bool automatic = request_.method.automatic();
    for (Factor* factor : {&a_, &b_}) {
      double passes = 0;
      if (attempt == 1) factor->geometry = whiten(factor->op, {}, false, random_.fork(), passes);
      monitor_.count_passes(passes);
      factor->refinement = Refinement(factor->op, factor->geometry.stretch());
      if (!automatic) factor->refinement.leave_coarse();
    }
    Vector z;
    if (attempt == 0 && request_.start == Start::kGiven &&
        norm(request_.x) * norm(request_.h) > 0) {
      z = whitened(joined(request_.x / unit(), request_.h));
    } else if (attempt <= 1 && request_.start != Start::kRandom) {
      z = spectral_start(automatic ? (attempt ? 0.01 : 0.2) : 1e-6);
    } else {
      z = joined(random_vector(a_.size, random_).normalized(),
                 random_vector(b_.size, random_).normalized()) *
          0.3;
    }
    const Observer observer = [&](const Vector& now, double residual) {
      return monitor_.step(residual, [&] { return to_user(unwhitened(now)); });
    };
    // A first attempt that takes long is worth giving up for one in whitened variables.
    const Index before = monitor_.iterations(), most = attempt == 0 ? 200 : 3000;
    const double residual = automatic
                                ? descend(z, data_, most, monitor_, observer)
                                : iterate(scaled_descent(), z, goal(), monitor_, observer).residual;
    v = unwhitened(z);
    return automatic && attempt == 0 && monitor_.iterations() - before >= most && !monitor_.halted()
               ? 1
               : residual;
  }

  Goal goal() const { return census_.goal(request_.controls.tol, precision_); }

  StepRule scaled_descent() {
    return [this](const Vector& z, Vector& next) {
      const Value value = evaluate(z, data_, next);
      const double step = request_.method["step"] * rows_ / targets_.count;
      next = z - step * joined(next.head(a_.size) / z.tail(b_.size).squaredNorm(),
                               next.tail(b_.size) / z.head(a_.size).squaredNorm());
      return Misfit{value.residual};
    };
  }

  double descend(Vector& z, const Spectrum& data, Index iterations, Monitor& monitor,
                 const Observer& observer) {
    Goal limited = goal();
    limited.iterations = iterations;
    return minimize(
               [&](const Vector& at, Vector& gradient) { return evaluate(at, data, gradient); }, z,
               0.5, limited, monitor, observer,
               [&](const Vector& at, double residual, bool final) {
                 bool sharpened = false;
                 for (auto [factor, own] : {std::pair{&a_, Vector(at.head(a_.size))},
                                            std::pair{&b_, Vector(at.tail(b_.size))}}) {
                   const Vector x = factor->unwhitened(own);
                   if (!factor->refinement.too_rough(
                           x, residual * norm(own),
                           final ? Refinement::kFinal : Refinement::kWorking))
                     continue;
                   monitor_.count_passes(factor->refinement.sharpen(x) / 2);
                   sharpened = true;
                 }
                 return sharpened;
               })
        .residual;
  }

  const DeconvolutionRequest& request_;
  const Index rows_, parts_;
  Factor a_, b_;
  const Targets targets_;
  const Spectrum data_;  // of norm 1
  const Census census_;
  const double precision_;
  Monitor monitor_;
  Random random_;
};

}  // namespace

DeconvolutionResult deconvolve(const Operator& a, const Operator& b,
                               const DeconvolutionRequest& request) {
  return Deconvolution(a, b, request).run();
}

}  // namespace ff
