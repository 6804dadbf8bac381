// Passes and descents on several signals in lockstep, so that a batch shares every pass over A.
// Signals that have been halted are left alone.
#pragma once

#include "problems/phase/signal.hpp"

namespace ff {

// Sweeps one column for each signal, with the operator that its refinement calls for.
void sweep_together(const Model& model, const Signals& signals, std::vector<Column>& columns,
                    std::span<const Index> groups = {});

// Whether the products at x are too rough for that misfit.
bool is_too_rough(const Signal& signal, const Vector& x, double misfit, bool final);
// Makes each signal's products exact at its x, in one shared pass.
void sharpen_together(const Signals& signals);

// Sets `fitted` and `residual` from x.
void measure(const Model& model, const Signals& signals);

// Whether x is several vectors, of which one holds little of the energy.
bool has_weak_vector(const Model& model, Signal& signal);

// A loss, and how far to descend on it.
struct Stage {
  LossKind kind = LossKind::kAmplitude;
  double softening = 0;  // of the Poisson loss, as a share of the mean count
  bool balanced = true;  // rows of A count as if they had equal norms
  bool unconstrained = false;
  double enough = 0;  // a misfit at which to stop early
  Effort effort = {};
};

// Sets x, `residual` and `settled`.
void descend(const Model& model, const Signals& signals, const Stage& stage);

}  // namespace ff
