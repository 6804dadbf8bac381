#include "phase/swap.hpp"

#include <cmath>

#include "phase/stages.hpp"

namespace ff {
namespace {

constexpr double kLeastShare = 0.8;  // of the energy, in the two entries

// Up to a phase, the twin has the two sizes exchanged and the phases as they were.
std::optional<Vector> swapped(const Model& model, Vector x) {
  const Index parts = model.op.parts();
  auto entries = as_matrix<double>(x.data(), parts, model.op.cols);
  Vector sizes = entries.colwise().norm();
  Index first, second;
  const double large = sizes.maxCoeff(&first);
  sizes[first] = 0;
  const double small = sizes.maxCoeff(&second);
  if (!(small > 0) || square(large) + square(small) < kLeastShare * x.squaredNorm())
    return std::nullopt;
  entries.col(first) *= small / large;
  entries.col(second) = entries.col(second) / small * large;
  return x;
}

}  // namespace

std::optional<Twin> find_twin(const Model& model, const Geometry& geometry, Signal& signal) {
  if (model.rank > 1 || signal.monitor.halted() ||
      2 * model.op.parts() * signal.x.cwiseAbs2().maxCoeff() <
          kLeastShare * dot(signal.x, signal.x))
    return std::nullopt;
  std::optional<Vector> start = swapped(model, signal.x);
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
                 "entries may be swapped, as those of A all have one size; add measurements whose "
                 "entries differ in size",
                 signal.residual),
          1};
}

}  // namespace ff
