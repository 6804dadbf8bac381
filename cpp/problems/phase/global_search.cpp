#include "problems/phase/global_search.hpp"

#include <cmath>

#include "problems/phase/speckle.hpp"
#include "problems/phase/starts.hpp"

namespace ff {
namespace {

// Descent can take over at this misfit, or at this variance of a product.
constexpr double kInBasin = 0.02;
constexpr double kCertain = 1e-3;
constexpr double kDiverged = 1e6;

// The problem with balanced rows, whitened columns and amplitudes of mean square 1.
class Whitened {
 public:
  Whitened(const Model& model, Signal& signal)
      : model_(model),
        geometry_(*signal.geometry),
        signal_(signal),
        op_(signal.refinement.current()),
        size_(whitened_norm(signal)),
        root_(Vector::Ones(signal.rows)) {
    if (geometry_.uneven) root_ = Vector::Map(geometry_.balance.data(), signal.rows).cwiseSqrt();
    amplitude = root_.cwiseProduct(Vector::Map(signal.amplitude.data(), signal.rows)) / size_;
  }

  Vector amplitude;

  Vector forward(Vector z) const {
    geometry_.to_signal(z);
    signal_.monitor.count_passes(1);
    return balanced(op_.forward(z));
  }

  Vector adjoint(const Vector& residuals) const {
    Vector z = geometry_.uneven ? op_.adjoint(balanced(residuals)) : op_.adjoint(residuals);
    geometry_.pull_back(z);
    signal_.monitor.count_passes(1);
    return z;
  }

  // Calls body(row, modulus of that row of `u`), and adds up what it returns.
  template <class Body>
  double sum_rows(const Vector& u, const Body& body) const {
    const Index rows = signal_.rows, width = model_.width();
    return parallel_sum(rows, kVectorGrain / 8, [&](Range range) {
      double total = 0;
      for (Index i = range.begin; i < range.end; ++i) {
        double power = 1e-300;
        for (Index part = 0; part < width; ++part) power += square(u[part * rows + i]);
        total += body(i, std::sqrt(power));
      }
      return total;
    });
  }

  // Records an iteration at z, whose products are `u`. Returns whether to go on.
  bool step(const Vector& z, const Vector& u) {
    const double misfit = sum_rows(
        u, [&](Index i, double a) { return signal_.weight_of(i) * square(a - amplitude[i]); });
    if (!(misfit < kDiverged * signal_.mass)) return false;
    signal_.residual = std::sqrt(misfit / signal_.mass);
    signal_.x = z * size_;
    geometry_.to_signal(signal_.x);
    return signal_.step(model_) && signal_.monitor.may_continue();
  }

 private:
  Vector balanced(Vector u) const {
    if (geometry_.uneven)
      as_matrix<double>(u.data(), root_.size(), u.size() / root_.size()).array().colwise() *=
          root_.array();
    return u;
  }

  const Model& model_;
  const Geometry& geometry_;
  Signal& signal_;
  const Operator& op_;
  double size_;
  Vector root_;
};

// The mean cosine of a von Mises-Fisher direction in `width` dimensions: a ratio of Bessel
// functions, from three terms of its continued fraction and a bound for the rest.
double mean_cosine(double concentration, Index width) {
  if (width == 1) return std::tanh(concentration);
  const double order = width / 2.0 + 2;
  double ratio =
      concentration / (order - 0.5 + std::sqrt(square(concentration) + square(order + 0.5)));
  for (const double level : {order - 1, order - 2})
    ratio = concentration / (2 * level + concentration * ratio);
  return ratio;
}

void pass_messages(const Model& model, Whitened& problem, Signal& signal, Index iterations) {
  constexpr double kDamping = 0.85;
  constexpr double kStartNorm = 0.2;
  const Index rows = signal.rows, width = model.width();
  const double prior = model.moving * model.prior.rank;
  Vector z = random_vector(model.size(), signal.random), memory = Vector::Zero(model.size());
  z *= kStartNorm / norm(z);
  Vector scores = Vector::Zero(rows * width);
  double variance = 1 - square(kStartNorm);  // of a row of A z
  double information = 0;                    // of each unknown, from the data
  for (Index iteration = 0; iteration < iterations && variance > kCertain; ++iteration) {
    Vector cavity = problem.forward(z);
    if (!problem.step(z, cavity)) return;
    cavity -= variance / width * scores;  // Onsager's correction
    const double blend = iteration == 0 ? 1 : kDamping, precision = width / variance;
    const double found = problem.sum_rows(cavity, [&](Index i, double a) {
      const double b = problem.amplitude[i];
      const double slope =
          signal.weight_of(i) * precision * (b * mean_cosine(precision * a * b, width) / a - 1);
      for (Index e = i; e < scores.size(); e += rows)
        scores[e] += blend * (slope * cavity[e] - scores[e]);
      return square(slope * a);
    });
    information += blend * (found / model.op.parts() / model.prior.rank - information);
    memory += blend * (z - memory);
    z = (information * memory + problem.adjoint(scores)) / (prior + information);
    variance = prior / (prior + information);
  }
}

void reflect(const Model& model, Whitened& problem, Signal& signal, Index iterations) {
  constexpr double kRelaxation = 0.9;
  const Index rows = signal.rows;
  Vector z = random_vector(model.size(), signal.random);
  Vector state = problem.forward(z / norm(z)), mirrored(state.size());
  for (Index iteration = 0; iteration < iterations; ++iteration) {
    // state <- beta (P_A (2 p - state) + state - p) + (1 - beta) p, with p its projection on the
    // data.
    problem.sum_rows(state, [&](Index i, double a) {
      const double shrink = 1 + signal.weight_of(i) * (problem.amplitude[i] / a - 1);
      for (Index e = i; e < state.size(); e += rows) {
        mirrored[e] = (2 * shrink - 1) * state[e];
        state[e] *= kRelaxation + (1 - 2 * kRelaxation) * shrink;
      }
      return 0.0;
    });
    z = problem.adjoint(mirrored) / rows;
    const Vector u = problem.forward(z);
    combine(state, 1, state, kRelaxation, u);
    if (!problem.step(z, u) || signal.residual < kInBasin) return;
  }
}

}  // namespace

void search_globally(const Model& model, Signal& signal, int time) {
  constexpr Index kIterations = 300;  // and as many more with each further time
  start_at_random(model, signal);
  if (!signal.monitor.may_continue()) return;
  Whitened problem(model, signal);
  const auto search = signal.geometry->isometric ? reflect : pass_messages;
  search(model, problem, signal, kIterations * (1 + time));
}

}  // namespace ff
