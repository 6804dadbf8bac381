#include "problems/lowrank/approximation.hpp"

#include <cmath>

#include "problems/lowrank/factored_descent.hpp"
#include "problems/lowrank/truncated_svd.hpp"

namespace ff {
namespace {

// Squared misfits are differences of sums, which err by up to so many roundings of the energy.
// Below the last, a misfit is measured directly.
constexpr double kLossRoundings = 100;
constexpr double kUnreliableRoundings = 1e4;
// A descent is at a saddle if it leaves this share of what the best fit explains. The reference is
// solved at least as well.
constexpr double kSaddleShare = 1e-6;

// |M - L R^H|^2 and its gradients, from M R and M^H L.
template <class Scalar>
DataTerm whole_term(const Operator& op, double energy, bool psd, Monitor& monitor) {
  return [&op, energy, psd, &monitor](const Factors& at, Factors& gradient, double& loss) {
    using Math = Algebra<Scalar>;
    const auto left = at.left_as<Scalar>(), right = at.right_as<Scalar>();
    const Vector image = to_interleaved(op.forward(at.right), op.rows, op.complex);
    const Vector back = psd ? Vector() : op.adjoint(to_planar(at.left, op.rows, op.complex));
    monitor.count_passes(psd ? 1 : 2);
    const MatrixOf<Scalar> left_gram = Math::inner(left, left),
                           right_gram = Math::inner(right, right);
    gradient.left = flatten<Scalar>(Math::times(left, right_gram)) - image;
    if (!psd) gradient.right = flatten<Scalar>(Math::times(right, left_gram)) - back;
    const double error = energy - 2 * dot(image, at.left) +
                         std::real(left_gram.cwiseProduct(right_gram.conjugate()).sum());
    loss = std::max(error, 0.0) / 2;
    return Misfit{std::sqrt(2 * loss / energy), 1};
  };
}

// A difference of sums loses small misfits to rounding; random vectors measure those to about 10%.
double measure_misfit(const Operator& op, const Factors& factors, double energy, Random random) {
  return with_field(op.complex, [&]<class S>(S) {
    constexpr Index kProbes = 8;
    const MatrixOf<S> probes =
        as_matrix<S>(random_vector(kProbes * op.length(), random).data(), op.cols, kProbes);
    MatrixOf<S> products = op.times(probes);
    Algebra<S>::add_product(products, -1, factors.left_as<S>(),
                            Algebra<S>::inner(factors.right_as<S>(), probes));
    return products.norm() / probes.norm() * std::sqrt(op.cols / energy);
  });
}

}  // namespace

MatrixResult approximate(const Operator& op, const MatrixRequest& request) {
  const Index rank = *request.rank;
  const double energy = Vector::Map(op.row_energy.data(), op.rows).sum(),
               tol = std::max(request.controls.tol, 2 * op.precision);
  Monitor monitor(request.controls);
  Random random(request.controls.seed);
  MatrixResult result{{}, {op.rows, op.cols, 0, op.complex}};
  Factors& factors = result.factors;
  const auto to_user = [&](Factors f) {
    f.scale(1 / op.gain);
    return f;
  };
  double residual = 0;
  Evidence evidence;
  if (energy == 0) {
    factors.pad_to(rank);
  } else if (request.method.automatic()) {
    factors = truncated_svd(op, rank, request.psd, tol, monitor, random.fork(), energy,
                            request.start == Start::kGiven ? &request.init : nullptr);
    residual = std::sqrt(
        std::max(0.0, 1 - with_field(op.complex, [&]<class S>(S) {
                            return factors.left_as<S>().colwise().squaredNorm().squaredNorm();
                          }) / energy));
  } else {
    // The spectral start would be the answer, so the default is a random one; the eigensolver
    // only sets the step, and tells the minimum from a saddle.
    Factors best = spectral_factors(op, rank, request.psd, std::min(tol / 4, kSaddleShare), monitor,
                                    random.fork());
    best.scale(op.gain);
    MatrixRequest start = request;
    if (start.start == Start::kAuto) start.start = Start::kRandom;
    double top = 0;
    factors = starting_factors(start, best, 1 / op.gain, random, top);
    with_field(op.complex, [&]<class S>(S) {
      const DataTerm term = whole_term<S>(op, energy, request.psd, monitor);
      Factors gradient = factors;
      double loss = 0, least = 0;
      term(best, gradient, least);
      // The misfit left at the answer is not noise, so the stop is at the minimum, or on the steps.
      const double size = std::sqrt(std::max(0.0, energy - 2 * least));
      const auto is_minimum = [&](const Factors& at, double misfit) {
        return square(misfit) - 2 * least / energy <
                   square(tol) + 2 * kLossRoundings * op.precision &&
               distance(at, best) < tol * size;
      };
      descend_on_factors({term, request.psd, op.precision, {-1, 1, 1e3 * tol}, to_user, is_minimum},
                         request.method, top, factors, monitor, random.fork());
      residual = term(factors, gradient, loss).residual;
      if (loss >
          least + kSaddleShare * (energy / 2 - least) + kLossRoundings * op.precision * energy) {
        evidence.least_misfit = std::sqrt(2 * least / energy);
      }
    });
  }
  if (energy > 0 && square(residual) < kUnreliableRoundings * op.precision)
    residual = measure_misfit(op, factors, energy, random.fork());
  const double spare = double(op.rows) * op.cols - freedom(op.rows, op.cols, rank, false, false);
  result.noise = spare > 0 ? residual * std::sqrt(energy / spare) / op.gain : 0;
  evidence.misfit = residual;
  result.report = conclude(
      monitor, evidence, {},
      format("the best approximation of rank %td leaves a misfit of %.3g", rank, residual));
  factors = to_user(std::move(factors));
  return result;
}

}  // namespace ff
