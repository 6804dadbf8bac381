// The steps that routes are made of. Each advances several signals in lockstep, so that a batch
// shares every pass over A, and leaves alone those that have been halted.
#pragma once

#include "problems/phase/signal.hpp"

namespace ff {

using Finished = std::function<bool(const Vector& x)>;

// Sweeps one column for each signal, with the operator that its refinement calls for.
void sweep_together(const Model& model, const Signals& signals, std::vector<Column>& columns,
                    std::span<const Index> groups = {});

// Sets `fitted` and `residual` from x.
void measure(const Model& model, const Signals& signals);

// Block Kaczmarz on amplitudes, in shuffled order. On well-spread rows a pass gains two or three
// times as many digits as one of L-BFGS, and it needs no start; on noisy data it stalls near the
// noise. `settled` tells whether it expects to have reached the goal, or, for a single
// signal, whether `finished` came to hold.
void relax(const Model& model, const Signals& signals, const Finished& finished = {});

struct Descent {
  LossKind kind = LossKind::kAmplitude;
  double softening = 0;  // of the Poisson loss, as a share of the mean count
  bool balanced = true;
  double patience = 0.01;
  double enough = 0;  // a misfit at which to stop early
  Index iterations = 3000;
  Finished finished = {};
  bool unconstrained = false;
};

// L-BFGS in whitened variables, or projected gradients if the model is constrained.
void descend(const Model& model, const Geometry& geometry, const Signals& signals,
             const Descent& descent);

// The signals for which `keep` holds, among those still running.
template <class Predicate>
Signals select(const Signals& signals, const Predicate& keep) {
  Signals chosen;
  for (Signal* signal : signals) {
    if (!signal->monitor.halted() && keep(*signal)) chosen.push_back(signal);
  }
  return chosen;
}

}  // namespace ff
