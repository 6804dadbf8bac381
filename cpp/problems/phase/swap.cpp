#include "problems/phase/swap.hpp"

#include <cmath>

#include "problems/phase/stages.hpp"

namespace ff {
namespace {

// The two largest entries, and their share of the energy.
struct Pair {
  Index first, second;
  double large, small, share;
};

Pair largest_two(const Operator& op, const Vector& x) {
  Vector sizes = as_matrix<double>(x.data(), op.parts(), op.cols).colwise().norm();
  Pair pair{};
  pair.large = sizes.maxCoeff(&pair.first);
  sizes[pair.first] = 0;
  pair.small = sizes.maxCoeff(&pair.second);
  pair.share = (square(pair.large) + square(pair.small)) / x.squaredNorm();
  return pair;
}

// Up to a phase, the twin has the two entries' contributions exchanged in size. Nothing unless they
// dominate, and the data could mistake one for the other.
std::optional<Vector> swapped(const Model& model, Signal& signal) {
  const Operator& op = model.op;
  const Vector norms = op.column_energy(nullptr, signal.random).cwiseSqrt();
  signal.monitor.count_passes(1);
  const Pair pair = largest_two(op, signal.x.cwiseProduct(norms));
  if (!(pair.small > 0 && pair.share > 0.8)) return std::nullopt;

  Vector x = signal.x, own = Vector::Zero(x.size()), other = own;
  for (const auto& [j, ratio] : {std::pair{pair.first, pair.small / pair.large},
                                 std::pair{pair.second, pair.large / pair.small}}) {
    auto entry = x.segment(j * op.parts(), op.parts());
    own.segment(j * op.parts(), op.parts()) = entry;
    other.segment(j * op.parts(), op.parts()) = entry *= ratio;
  }
  const auto amplitudes = [&](const Vector& v) -> Vector {
    return op.forward(v).reshaped(op.rows, op.parts()).rowwise().norm();
  };
  signal.monitor.count_passes(2);
  const double change = (own - other).cwiseProduct(norms).norm();
  if (distance(amplitudes(own), amplitudes(other)) > 0.3 * change) return std::nullopt;
  return x;
}

}  // namespace

bool has_dominant_entries(const Model& model, const Geometry& geometry, const Signal& signal) {
  if (model.rank > 1) return false;
  Geometry diagonal;
  diagonal.scale = geometry.scale;
  Vector x = signal.x;
  diagonal.to_whitened(x);
  return largest_two(model.op, x).share > 0.5;
}

std::optional<Twin> find_twin(const Model& model, const Geometry& geometry, Signal& signal) {
  if (signal.monitor.halted() || !has_dominant_entries(model, geometry, signal))
    return std::nullopt;
  std::optional<Vector> start = swapped(model, signal);
  if (!start) return std::nullopt;
  Signal twin(signal, signal.amplitude.copy(), signal.random.fork());
  twin.x = std::move(*start);
  descend(model, geometry, {&twin}, {.iterations = 200});
  measure(model, {&twin});
  signal.monitor.count_passes(twin.monitor.passes());

  const Census census = signal.census(model);
  const double floor = 10 * std::max(signal.goal(model).residual, model.op.precision);
  const double gain = census.spare() * 2 *
                      std::log(std::max(signal.residual, floor) / std::max(twin.residual, floor));
  // That is a difference of chi-squares, and each fit absorbs its own share of the noise.
  const double decisive = 12 + 7 * std::sqrt(census.unknowns);
  const double gap = model.distance(twin.x, signal.x);
  if (!(gain > -decisive) || gap < std::max(1e-3, 3 * census.error(signal.residual)))
    return std::nullopt;
  return Twin{std::move(twin.x), gain > decisive};
}

Verdict doubt_for_twin(const Signal& signal) {
  return {Status::kAmbiguous,
          format("different signals fit these data at least as well (misfit %.3g): the two largest "
                 "entries may be swapped, as the entries in each of their columns of A have one "
                 "size; add measurements whose "
                 "entries differ in size",
                 signal.residual),
          1};
}

}  // namespace ff
