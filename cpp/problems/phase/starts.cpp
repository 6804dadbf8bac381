#include "problems/phase/starts.hpp"

#include <cmath>
#include <numeric>

#include "linalg/lanczos.hpp"
#include "problems/phase/descent.hpp"
#include "problems/phase/speckle.hpp"
#include "solve/eigenspace.hpp"

namespace ff {
namespace {

constexpr int kLanczosSteps = 12;
constexpr double kIntensityFloor = 0.2;  // keeps the spectrum narrow enough for that few
constexpr double kNearlyConstant = 0.9;  // a flatness

void adopt_whitened(Signal& signal, Vector z) {
  const Geometry& geometry = *signal.geometry;
  if (geometry.scale.size()) {
    as_matrix<double>(z.data(), geometry.scale.size(), z.size() / geometry.scale.size())
        .array()
        .colwise() *= (geometry.scale.array() > 0).cast<double>();
  }
  if (const double size = norm(z); size > 0) combine(z, whitened_norm(signal) / size, z, 0, z);
  geometry.to_signal(z);
  signal.x = std::move(z);
}

// Columns by decreasing sum of y |A_ij|^2.
std::vector<Index> rank_columns(const Model& model, Signal& signal) {
  Vector weights(signal.rows);
  for (Index i = 0; i < signal.rows; ++i)
    weights[i] = signal.weight_of(i) * square(signal.amplitude[i]);
  Vector scores = model.op.column_energy(weights.data(), signal.random);
  signal.monitor.count_passes(1);
  if (model.prior.free.size()) scores.array() *= model.prior.free.array();
  std::vector<Index> order(model.op.cols);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](Index j) { return scores[j * model.op.parts()]; });
  return order;
}

}  // namespace

void start_given(const Model& model, Signal& signal, Index index) {
  signal.x = Vector::Map(model.request.init + index * model.size(), model.size()) /
             (signal.unit * model.op.gain);
  constexpr double kNowhereNear = 1e12;  // times the size that the data suggest
  if (!(signal.x.cwiseAbs().maxCoeff() < kNowhereNear)) signal.x.setZero();
  Geometry confined;
  if (model.plain.scale.size()) confined.scale = (model.plain.scale.array() > 0).cast<double>();
  confined.to_signal(signal.x);
}

void start_at_random(const Model& model, Signal& signal) {
  adopt_whitened(signal, random_vector(model.size(), signal.random));
}

void start_flat(const Model& model, Signal& signal) {
  signal.x = Vector::Ones(model.size());
  signal.geometry->to_whitened(signal.x);
  adopt_whitened(signal, std::move(signal.x));
}

void start_at_plane_wave(const Model& model, Signal& signal) {
  Vector target = Vector::Zero(signal.rows * model.width());
  for (Index i = 0; i < signal.rows; ++i) {
    target[i] = signal.weight_of(i) * square(signal.geometry->row_gain(i)) * signal.amplitude[i];
  }
  Vector z = signal.refinement.current().adjoint(target);
  signal.monitor.count_passes(1);
  signal.geometry->pull_back(z);
  adopt_whitened(signal, norm(z) > 0 ? std::move(z) : random_vector(model.size(), signal.random));
}

bool is_near_plane_wave(const Model& model, Signal& signal) {
  // Speckle leaves a misfit of 0.5 or more; the constant alone leaves under 0.39 of flat data.
  constexpr double kNear = 0.35;
  if (model.constrained() || !has_low_contrast(model, signal)) return false;
  Monitor side = signal.monitor.aside(0);
  Signal trial(signal, signal.amplitude.copy(), signal.weight.copy(), side);
  start_at_plane_wave(model, trial);
  measure(model, {&trial});
  return trial.residual < kNear;
}

namespace {

// Of the weights that the data give the rows. With `is_flat`, in plain variables: nearly constant
// data come from the dominant direction of A, which whitening would hide.
void start_by_lanczos(const Model& model, const Signals& signals, bool is_flat) {
  if (signals.empty()) return;
  const Geometry* own = signals[0]->geometry;
  const Geometry& geometry = is_flat ? model.plain : *own;
  for (Signal* signal : signals) signal->geometry = &geometry;
  std::vector<Lanczos<double>> searches;
  std::vector<Vector> weights;
  std::vector<Vector> points(signals.size());
  std::vector<Vector> products(signals.size());
  for (Signal* signal : signals) {
    // Zero if all the light is in rows of A that are zero.
    const double mean = std::max(square(whitened_norm(*signal)), 1e-30);
    const bool speckle = !is_flat && dominant_rows(model, *signal).empty();
    Vector& weight = weights.emplace_back(signal->rows);
    for (Index i = 0; i < signal->rows; ++i) {
      const double balance = geometry.uneven ? geometry.balance[i] : 1;
      const double y = balance * square(signal->amplitude[i]) / mean;
      weight[i] = signal->weight_of(i) * balance *
                  (speckle ? 1 - 1 / std::max(y, kIntensityFloor) : std::sqrt(y));
    }
    // Starting from within the range of W^T keeps the fixed components out of the search.
    Vector start = random_vector(model.size(), signal->random);
    if (geometry.scale.size()) start.array() *= (geometry.scale.array() > 0).cast<double>();
    searches.emplace_back(model.size(), 1, 1, signal->random.fork(), start);
  }
  for (int step = 0; step < kLanczosSteps; ++step) {
    std::vector<Column> columns;
    for (size_t i = 0; i < signals.size(); ++i) {
      points[i] = searches[i].block();
      geometry.to_signal(points[i]);
      products[i].setZero(model.size());
      columns.push_back({points[i].data(), products[i].data(), {.weight = weights[i].data()}});
    }
    sweep_together(model, signals, columns);
    for (size_t i = 0; i < signals.size(); ++i) {
      geometry.pull_back(products[i]);
      searches[i].tell(products[i]);
    }
  }
  for (size_t i = 0; i < signals.size(); ++i) {
    Signal& signal = *signals[i];
    adopt_whitened(signal, searches[i].vectors());
    signal.geometry = own;
    const double size = is_flat ? norm(signal.refinement.forward(signal.x)) : 0;
    if (size > 0) signal.x *= signal.typical() * std::sqrt(signal.rows) / size;
  }
}

}  // namespace

void start_spectrally(const Model& model, const Signals& signals) {
  // For several vectors the data say too little about each, and a random start does as well.
  constexpr Index kTooSmallForLanczos = 3;
  if (model.prior.rank > 1 || model.size() <= kTooSmallForLanczos) {
    for (Signal* signal : signals) start_at_random(model, *signal);
    return;
  }
  Signals flat;
  Signals others;
  for (Signal* signal : signals) {
    const bool is_flat = flatness(*signal, signal->amplitude.data()) > kNearlyConstant;
    (is_flat ? flat : others).push_back(signal);
  }
  start_by_lanczos(model, flat, true);
  start_by_lanczos(model, others, false);
}

Vector likely_support(const Model& model, Signal& signal, Index count) {
  const std::vector<Index> order = rank_columns(model, signal);
  Vector support = Vector::Zero(model.op.length());
  for (Index k = 0; k < std::min(count, model.op.cols); ++k)
    support.segment(order[k] * model.op.parts(), model.op.parts()).setOnes();
  return support;
}

void start_sparse(const Model& model, Signal& signal, Index choice) {
  const Index sparsity = model.prior.sparsity;
  signal.x = Vector::Zero(model.size());
  signal.x[rank_columns(model, signal)[choice % model.op.cols] * model.op.parts()] =
      signal.typical() / 2;
  Loss loss = signal.loss(LossKind::kSmoothAmplitude);
  loss.balance = model.plain.balance_if_uneven();
  // Entries earn their place one after another, and more are kept than will be needed.
  constexpr double kGrowth = 1.1;
  constexpr double kDiverged = 1e6;
  const double last = 8 * sparsity + 20;  // leaves some 15 steps at the full count
  Vector gradient;
  for (double kept = 2; kept < last && signal.monitor.may_continue(); kept *= kGrowth) {
    signal.residual = signal.relative(signal.refinement.evaluate(signal.x, loss, &gradient).misfit);
    signal.monitor.count_passes(1);
    model.plain.pull_back(gradient);
    model.plain.to_signal(gradient);
    signal.x -= 2 * model.width() / signal.mass * gradient;
    model.project(signal.x, std::min(Index(kept), 2 * sparsity));
    if (!(norm(signal.x) < kDiverged * signal.typical())) return start_at_random(model, signal);
    signal.step(model);
  }
}

void start_at_spike(const Model& model, Signal& signal, bool runner_up) {
  constexpr Index kSteps = 40;
  constexpr double kLargestDeviation = 2;  // bounds the pull of outliers
  constexpr double kSpikeOverRest = 5;
  Vector weights = row_levels(model, signal);
  for (Index i = 0; i < signal.rows; ++i) {
    const double deviation = weights[i] > 0 ? square(signal.amplitude[i] / weights[i]) - 1 : 0;
    weights[i] = signal.weight_of(i) * std::min(deviation, kLargestDeviation);
  }
  weights.array() -= weights.mean();
  // The expected matrix is x x^H less its diagonal, so its eigenvector is half spike and half rest.
  Monitor side = signal.monitor.aside(kSteps);
  Vector x = leading_eigenspace(model.op, weights.data(), 1, model.prior.free, 0, side,
                                signal.random.fork())
                 .vectors;
  auto entries = as_matrix<double>(x.data(), model.op.parts(), model.op.cols);
  Index peak;
  Vector heights = entries.colwise().norm();
  heights.maxCoeff(&peak);
  if (runner_up) heights[peak] = 0;
  const double height = heights.maxCoeff(&peak);
  entries.col(peak) *= kSpikeOverRest / std::max(height, 1e-9);
  signal.x = x * (signal.typical() / std::max(norm(x), 1e-9));
}

}  // namespace ff
