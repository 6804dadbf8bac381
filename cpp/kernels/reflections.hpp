// The arguments of the two pointwise steps between the transforms of a single pattern. Arrays of
// complex numbers are interleaved, and `size` counts their entries: a multiple of kPadding.
#pragma once

#include <cstdint>

#include "runtime/index.hpp"

namespace ff {

// wave *= gain * (amplitude / model - less), where model = sqrt(|wave|^2 + background). A negative
// amplitude marks a gap, where the ratio is taken as 1.
template <class T>
struct ModulusProjection {
  T* wave;
  const T* amplitude;
  Index size;
  T background;
  T gain;
  T less;  // 0 for the projection, 1 for the step to it
};

// Over the measured pixels.
struct ModulusSums {
  double squares = 0;  // of model - amplitude
  double excess = 0;   // of amplitude / model - 1
};

// What each pixel of an object may hold.
enum class Values { kComplex, kReal, kNonnegative };

// A step of Fienup's hybrid input-output: the iterate becomes `projected` where that is allowed,
// and iterate - feedback * projected elsewhere. `projected` gets a copy of the result.
struct Reflection {
  float* iterate;
  float* projected;
  const std::uint8_t* support;
  Index size;
  Values values;
  float feedback;
};

}  // namespace ff
