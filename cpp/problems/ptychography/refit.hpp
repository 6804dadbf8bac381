// Least squares on the amplitudes of a scan, as a problem for `descend`.
#pragma once

#include "optimize/monitor.hpp"
#include "problems/ptychography/experiment.hpp"

namespace ff::imaging {

enum class Haze { kFixed, kUniform, kMap };

// The parts of a scene that may move.
struct Freedom {
  bool object = false, probe = false, positions = false, gains = false;
  Haze haze = Haze::kFixed;
};

// The object and the probe in the user's units, for the callback.
std::vector<Vector> snapshot_of(const Scan& scan);

// The iterations after which the preconditioner is renewed, and the model reviewed.
constexpr Index kShortestRound = 20;
inline Index round_length(const Monitor& monitor) {
  return std::max(kShortestRound, monitor.iterations() / 2);
}

// One descent of at most so many iterations, with a preconditioner made for the scene as it stands.
// Returns whether the object has settled: to within its noise, or the `error` that an audit found.
bool refit(Scan& scan, const Freedom& freedom, Index iterations, Monitor& monitor,
           double error = 0);

}  // namespace ff::imaging
