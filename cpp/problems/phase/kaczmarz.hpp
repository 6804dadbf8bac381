// Block Kaczmarz on amplitudes, in shuffled order (Wei, Inverse Problems 2015). On well-spread rows
// a pass gains two or three times as many digits as one of L-BFGS, and it needs no start; on noisy
// data it stalls near the noise.
#pragma once

#include "problems/phase/signal.hpp"

namespace ff {

// Whether the data are enough for a random start, with no whitening and no constraint to mind.
bool is_ample(const Model& model, const Signal& signal);
// Whether they are, and A offers the steps.
bool kaczmarz_suits(const Model& model, const Signal& signal);

// `settled` tells whether a signal is expected to have reached its goal.
void relax(const Model& model, const Signals& signals);

// Perturbs a measured fit, and sees whether its own noise-free data bring it back. That fails for
// dependent columns, repeated rows and masks too much alike, and for any A that needs whitening.
bool returns_by_kaczmarz(const Model& model, Signal& signal);

}  // namespace ff
