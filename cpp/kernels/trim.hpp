// Setting aside the residuals that exceed a limit, for dense and sampled data alike.
#pragma once

#include <limits>

#include "kernels/sampled.hpp"
#include "kernels/simd.hpp"

namespace ff::simd {

// log2 of a positive number, to within 0.09, read off its bits.
template <class T>
FF_INLINE Vec<T> rough_log2(Vec<T> v) {
  using Word = Vec<Bits<T>, kLanes<T>>;
  using Limits = std::numeric_limits<T>;
  constexpr T kWhole = 1 / Limits::epsilon();  // from here on, the mantissa counts in ones
  const T kBias = kWhole + 128 * (Limits::max_exponent - 1);
  return (Vec<T>(Word(v) >> (Limits::digits - 8) | Word(broadcast(kWhole))) - kBias) * T(1.0 / 128);
}

// Returns the influence of the residuals, and gives each lane's tallies. NaN counts for nothing.
template <class T>
FF_INLINE Vec<T> trim(Vec<T> residual, Vec<T> limit, Influence influence,
                      Vec<T> (&tallies)[kTallies]) {
  const Vec<T> size = abs(residual), none{};
  Vec<T> kept = size <= limit ? residual : none;
  if (influence == Influence::kClip) kept = size == size ? max(min(residual, limit), -limit) : none;
  tallies[kLogSum] =
      size == size ? rough_log2<T>(min(size + limit * T(1 / kLevelFloor), limit)) : none;
  tallies[kKept] = size <= limit ? broadcast<T>(1) : none;
  tallies[kEnergy] = kept * kept;
  return influence == Influence::kCount ? tallies[kKept] : kept;
}

}  // namespace ff::simd
