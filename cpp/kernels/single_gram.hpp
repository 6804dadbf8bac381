// A row's Gram matrix in single precision, for few enough unknowns that it stays in registers and
// that a column's features fill one cache line. See `Regression::single_features`.
#pragma once

#include <array>

#include "kernels/regression.hpp"
#include "kernels/simd.hpp"

namespace ff::simd {

struct SingleChunk {
  const float* features;
  const std::int32_t* columns;
  const std::int32_t* upcoming;  // as many columns, whose features are prefetched
  const float* values;
  Index count;
  const double* later;  // as many numbers are prefetched from here, to overlap with the sums
};

template <int Turn, int Period>
constexpr int rotated(int lane) {
  return (lane + Turn) % Period;
}

// If the regressors fit one vector, its products with half its cyclic rotations cover their Gram
// matrix. Otherwise each regressor multiplies the vectors up to its own.
template <int Size>
class SingleGram {
 public:
  // Adds to the packed Gram matrix of the regressors and the target, at every `step`th number.
  static void add(const SingleChunk& shared, Index step, double* gram) {
    const SingleChunk chunk = shared;
    Vec<float> totals[kVectors] = {};
    float squares = 0;
    for (Index k = 0; k < chunk.count; ++k) {
      __builtin_prefetch(chunk.later + k, 0, 2);
      __builtin_prefetch(chunk.features + chunk.upcoming[k] * kSingleStride);
      const float* f = chunk.features + chunk.columns[k] * kSingleStride;
      const float target = chunk.values[k] * f[Size + 1] + f[Size];
      squares += target * target;
      add_entry(f, target, totals);
    }
    float sums[kVectors * kWidth];
    unroll<kVectors>([&](auto v) FF_INLINE_LAMBDA { store(sums + v * kWidth, totals[v]); });
    unroll<Size + 1>([&](auto a) FF_INLINE_LAMBDA {
      unroll<std::min<int>(a + 1, Size)>([&](auto b) FF_INLINE_LAMBDA {
        constexpr int kPlace = place(decltype(a)::value, decltype(b)::value);
        gram[packed(a, b) * step] += sums[kPlace];
      });
    });
    gram[packed(Size, Size) * step] += squares;
  }

 private:
  static constexpr int kWidth = kLanes<float>;
  static constexpr int kBlocks = ceil_div(Size, kWidth);
  static constexpr bool kRotates = kBlocks == 1;
  // The totals are those of the regressors, then of the target with them.
  static constexpr int kTarget = kRotates ? Size / 2 + 1 : Size * kBlocks;
  static constexpr int kVectors = kTarget + kBlocks;

  // Of the sum for b <= a, among the lanes of the totals.
  static constexpr int place(int a, int b) {
    if (a == Size) return kTarget * kWidth + b;
    if (!kRotates) return a * kBlocks * kWidth + b;
    return a - b <= Size / 2 ? (a - b) * kWidth + b : (Size - a + b) * kWidth + a;
  }

  static FF_INLINE void add_entry(const float* f, float target, Vec<float>* totals) {
    unroll<kBlocks>([&](auto b) FF_INLINE_LAMBDA {
      const Vec<float> block = load<float>(f + b * kWidth);
      totals[kTarget + b] += target * block;
      if constexpr (kRotates) {
        totals[0] += block * block;
        unroll<Size / 2>([&](auto t) FF_INLINE_LAMBDA {
          totals[t + 1] += block * shuffle<rotated<decltype(t)::value + 1, Size>>(block, block);
        });
      } else {
        unroll<Size>([&](auto a) FF_INLINE_LAMBDA {
          if (a >= b * kWidth) totals[a * kBlocks + b] += f[a] * block;
        });
      }
    });
  }
};

// By the number of unknowns, less one.
constexpr auto kSingleGrams = []<int... I>(std::integer_sequence<int, I...>) {
  return std::array{SingleGram<I + 1>::add...};
}(std::make_integer_sequence<int, kMostSingleUnknowns>());

}  // namespace ff::simd
