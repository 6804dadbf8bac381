#include "problems/phase/starts.hpp"

#include <cmath>
#include <numeric>

#include "linalg/lanczos.hpp"
#include "problems/phase/outliers.hpp"
#include "problems/phase/spectral.hpp"

namespace ff {
namespace {

constexpr double kIntensityFloor = 0.2;  // keeps the spectrum narrow enough for a dozen steps

void adopt_whitened(const Geometry& geometry, Signal& signal, Vector z) {
  if (geometry.scale.size()) {
    as_matrix<double>(z.data(), geometry.scale.size(), z.size() / geometry.scale.size())
        .array()
        .colwise() *= (geometry.scale.array() > 0).cast<double>();
  }
  if (const double size = norm(z); size > 0)
    combine(z, whitened_norm(geometry, signal) / size, z, 0, z);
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
  if (model.request.free.size()) scores.array() *= model.request.free.array();
  std::vector<Index> order(model.op.cols);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](Index j) { return scores[j * model.op.parts()]; });
  return order;
}

}  // namespace

double whitened_norm(const Geometry& geometry, const Signal& signal) {
  if (!geometry.uneven) return signal.typical();
  double energy = 0;
  for (Index i = 0; i < signal.rows; ++i)
    energy += signal.weight_of(i) * geometry.balance[i] * square(signal.amplitude[i]);
  return std::sqrt(energy / signal.mass);
}

void start_given(const Model& model, Signal& signal, Index index) {
  signal.x = Vector::Map(model.request.init + index * model.size(), model.size()) /
             (signal.unit * model.op.gain);
  if (!(signal.x.cwiseAbs().maxCoeff() < 1e12)) signal.x.setZero();  // nowhere near these data
  Geometry confined;
  if (model.plain.scale.size()) confined.scale = (model.plain.scale.array() > 0).cast<double>();
  confined.to_signal(signal.x);
}

void start_at_random(const Model& model, const Geometry& geometry, Signal& signal) {
  adopt_whitened(geometry, signal, random_vector(model.size(), signal.random));
}

void start_flat(const Model& model, Signal& signal) {
  adopt_whitened(model.plain, signal, Vector::Ones(model.size()));
}

void start_spectrally(const Model& model, const Geometry& geometry, const Signals& signals) {
  // Nearly constant data come from the dominant direction of A, which whitening would hide.
  const auto is_flat = [&](Signal& signal) {
    return model.rank == 1 && flatness(geometry, signal, signal.amplitude.data()) > 0.9;
  };
  if (const Signals flat = select(signals, is_flat); !flat.empty() && &geometry != &model.plain) {
    start_spectrally(model, model.plain, flat);
    return start_spectrally(model, geometry, select(signals, std::not_fn(is_flat)));
  }
  // For several vectors the data say too little about each, and a random start does as well.
  if (model.rank > 1 || model.size() <= 3) {
    for (Signal* signal : signals) start_at_random(model, geometry, *signal);
    return;
  }
  std::vector<Lanczos<double>> searches;
  std::vector<Vector> weights, points(signals.size()), products(signals.size());
  for (Signal* signal : signals) {
    // Zero if all the light is in rows of A that are zero.
    const double mean = std::max(square(whitened_norm(geometry, *signal)), 1e-30);
    const bool speckle = !is_flat(*signal) && dominant_rows(model, geometry, *signal).empty();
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
  for (int step = 0; step < 12; ++step) {
    std::vector<Column> columns;
    for (size_t i = 0; i < signals.size(); ++i) {
      geometry.to_signal(points[i] = searches[i].block());
      products[i].setZero(model.size());
      columns.push_back({points[i].data(), products[i].data(), {.weight = weights[i].data()}});
    }
    sweep_together(model, signals, columns);
    for (size_t i = 0; i < signals.size(); ++i) {
      geometry.pull_back(products[i]);
      searches[i].tell(products[i]);
    }
  }
  for (size_t i = 0; i < signals.size(); ++i)
    adopt_whitened(geometry, *signals[i], searches[i].vectors());
  for (Signal* signal : select(signals, is_flat)) {
    if (const double size = norm(signal->refinement.forward(signal->x)); size > 0)
      signal->x *= signal->typical() * std::sqrt(signal->rows) / size;
  }
}

Vector likely_support(const Model& model, Signal& signal, Index count) {
  const std::vector<Index> order = rank_columns(model, signal);
  Vector support = Vector::Zero(model.op.length());
  for (Index k = 0; k < std::min(count, model.op.cols); ++k)
    support.segment(order[k] * model.op.parts(), model.op.parts()).setOnes();
  return support;
}

void start_sparse(const Model& model, Signal& signal, Index choice) {
  const Index sparsity = model.request.sparsity;
  signal.x = Vector::Zero(model.size());
  signal.x[rank_columns(model, signal)[choice % model.op.cols] * model.op.parts()] =
      signal.typical() / 2;
  Loss loss = signal.loss(LossKind::kSmoothAmplitude);
  loss.balance = model.plain.balance_if_uneven();
  // Entries earn their place one after another, and more are kept than will be needed.
  Vector gradient;
  for (double kept = 2; kept < 8 * sparsity + 20 && signal.monitor.may_continue(); kept *= 1.1) {
    signal.residual = signal.relative(signal.refinement.evaluate(signal.x, loss, &gradient).misfit);
    signal.monitor.count_passes(1);
    model.plain.pull_back(gradient);
    model.plain.to_signal(gradient);
    signal.x -= 2 * model.width() / signal.mass * gradient;
    model.project(signal.x, std::min(Index(kept), 2 * sparsity));
    if (!(norm(signal.x) < 1e6 * signal.typical()))
      return start_at_random(model, model.plain, signal);
    signal.step(model, [&] { return signal.x; });
  }
}

bool has_low_contrast(const Model& model, const Signal& signal) {
  // Speckle has a flatness of 2 / pi if real and pi / 4 if complex.
  return flatness(model.plain, signal, signal.amplitude.data()) >
         (model.width() == 1 ? 0.75 : 0.85);
}

void start_at_spike(const Model& model, Signal& signal, bool runner_up) {
  const double mean = square(signal.typical());
  Vector weights(signal.rows);
  for (Index i = 0; i < signal.rows; ++i)
    weights[i] = signal.weight_of(i) * std::min(square(signal.amplitude[i]) / mean - 1, 2.0);
  // The expected matrix is x x^H less its diagonal, so its eigenvector is half spike and half rest.
  const Controls limits{.max_iter = 40, .callback = {}};
  Monitor quiet(limits);
  Vector x = leading_eigenspace(model.op, weights.data(), 1, model.request.free, 0, quiet,
                                signal.random.fork())
                 .vectors;
  signal.monitor.count_passes(quiet.passes());
  auto entries = as_matrix<double>(x.data(), model.op.parts(), model.op.cols);
  Index peak;
  Vector heights = entries.colwise().norm();
  heights.maxCoeff(&peak);
  if (runner_up) heights[peak] = 0;
  const double height = heights.maxCoeff(&peak);
  entries.col(peak) *= 5 / std::max(height, 1e-9);
  signal.x = x * (signal.typical() / std::max(norm(x), 1e-9));
}

}  // namespace ff
