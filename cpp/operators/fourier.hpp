// Discrete Fourier transforms in 1 to 3 dimensions. Whoever makes the plans (bindings/fourier.cpp)
// is the only one to know the library behind them.
#pragma once

#include "runtime/index.hpp"

namespace ff {

// A transform of fixed shape and layout, which any number of threads may run at once.
struct FourierPlan {
  void (*execute)(void* plan, void* in, void* out) = nullptr;
  void* plan = nullptr;

  void operator()(void* in, void* out) const { execute(plan, in, out); }
};

// One direction of a transform. A large one comes in pieces too, so that threads can share it:
// `slab` transforms one index of the first axis along the others, and `strip` then transforms one
// cache line of every slab along the first axis, in place.
struct FourierTransform {
  FourierPlan whole = {}, slab = {}, strip = {};
  Index slabs = 0;  // 0 if there are no pieces
  Index slab_bytes = 0;

  // Two different arrays, aligned to a cache line, with finite padding. `in` may be overwritten.
  void operator()(void* in, void* out) const;
};

// Unnormalised transforms of a complex array whose lines (its last axis) are `pitch` entries apart.
struct Fourier {
  FourierTransform forward, backward;
  Index pitch = 0;
};

}  // namespace ff
