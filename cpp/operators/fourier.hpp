// A pair of FFTW plans, made by pyFFTW and run from here without the interpreter.
#pragma once

#include "runtime/index.hpp"

namespace ff {

struct FourierPlan {
  void (*execute)(void* plan, void* in, void* out) = nullptr;
  void* plan = nullptr;

  // Two different arrays, aligned and laid out as when planned. `in` may be overwritten.
  void operator()(void* in, void* out) const { execute(plan, in, out); }
};

// Unnormalised transforms of a complex array whose lines (its last axis) are `pitch` entries apart.
struct Fourier {
  FourierPlan forward, backward;
  Index pitch = 0;
};

}  // namespace ff
