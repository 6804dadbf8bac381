// Products of vectors of interleaved complex numbers.
#pragma once

#include "kernels/simd.hpp"

namespace ff::simd {

constexpr int real_part(int i) { return i & ~1; }
constexpr int imaginary_part(int i) { return i | 1; }

// a * b for interleaved complex numbers, or conj(a) * b if `Sign` is -1.
template <int Sign, class V>
FF_INLINE V times(V a, V b) {
  const V turned = conjugate(shuffle<imaginary_part>(a, a)) * shuffle<other_part>(b, b);
  return shuffle<real_part>(a, a) * b - Element<V>(Sign) * turned;
}

}  // namespace ff::simd
