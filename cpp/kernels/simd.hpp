// Vectors as wide as the level being compiled. The only file that uses intrinsics.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "runtime/index.hpp"

#define FF_INLINE inline __attribute__((always_inline))
#define FF_INLINE_LAMBDA __attribute__((always_inline))

namespace ff::simd {

#if defined(__AVX512F__)
constexpr int kBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kBytes = 32, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kBytes = 16, kRegisters = 32;
#else
constexpr int kBytes = 16, kRegisters = 16;
#endif

template <class T, int N>
struct VectorType {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T>
constexpr int kLanes = kBytes / sizeof(T);
template <class T, int N = kLanes<T>>
using Vec = typename VectorType<T, N>::type;
template <class V>
using Element = std::remove_cvref_t<decltype(std::declval<V>()[0])>;
template <class V>
constexpr int kCount = sizeof(V) / sizeof(Element<V>);
// Signed integers as wide as T: what comparing two vectors of T gives.
template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

// Calls body(i) for each i < N, with i a constant, so that arrays of vectors stay in registers.
template <int N, class Body>
FF_INLINE void unroll(const Body& body) {
  [&]<int... I>(std::integer_sequence<int, I...>) FF_INLINE_LAMBDA {
    (body(std::integral_constant<int, I>()), ...);
  }(std::make_integer_sequence<int, N>());
}

// The leading bytes of a vector as another type, padded with zeros.
template <class To, class From>
FF_INLINE To reinterpret(const From& from) {
  To to{};
  std::memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

template <class T>
FF_INLINE Vec<T> broadcast(T value) {
  return value - Vec<T>{};
}

// GCC 12 splits these conversions into halves unless told the instruction.
template <class V>
FF_INLINE Vec<std::int32_t, kCount<V>> widen(V narrow) {
  using Wide = Vec<std::int32_t, kCount<V>>;
  [[maybe_unused]] constexpr bool sign = std::is_signed_v<Element<V>>;
  [[maybe_unused]] constexpr bool bytes = sizeof(Element<V>) == 1;
#if defined(__AVX512F__)
  if constexpr (kCount<V> == 16 && bytes) {
    return Wide(sign ? _mm512_cvtepi8_epi32(__m128i(narrow))
                     : _mm512_cvtepu8_epi32(__m128i(narrow)));
  } else if constexpr (kCount<V> == 16) {
    return Wide(sign ? _mm512_cvtepi16_epi32(__m256i(narrow))
                     : _mm512_cvtepu16_epi32(__m256i(narrow)));
  }
#endif
#if defined(__AVX2__)
  if constexpr (kCount<V> <= 8) {
    __m128i v;
    if constexpr (sizeof(V) == 16) {
      v = __m128i(narrow);
    } else {
      v = _mm_cvtsi64_si128(reinterpret<long long>(narrow));
    }
    return reinterpret<Wide>(bytes ? (sign ? _mm256_cvtepi8_epi32(v) : _mm256_cvtepu8_epi32(v))
                                   : (sign ? _mm256_cvtepi16_epi32(v) : _mm256_cvtepu16_epi32(v)));
  }
#endif
  return __builtin_convertvector(narrow, Wide);
}

template <class T, class V>
FF_INLINE Vec<T, kCount<V>> convert(V from) {
  using S = Element<V>;
  using To = Vec<T, kCount<V>>;
  if constexpr (sizeof(S) < 4) return convert<T>(widen(from));
#if defined(__AVX512F__)
  else if constexpr (std::is_same_v<To, Vec<double>> && std::is_same_v<S, float>)
    return _mm512_cvtps_pd(from);
  else if constexpr (std::is_same_v<To, Vec<double>> && std::is_same_v<S, std::int32_t>)
    return _mm512_cvtepi32_pd(__m256i(from));
#elif defined(__AVX2__)
  else if constexpr (std::is_same_v<To, Vec<double>> && std::is_same_v<S, float>)
    return _mm256_cvtps_pd(from);
  else if constexpr (std::is_same_v<To, Vec<double>> && std::is_same_v<S, std::int32_t>)
    return _mm256_cvtepi32_pd(__m128i(from));
#endif
  else
    return __builtin_convertvector(from, To);
}

// The low 16 bits of each lane.
template <class V>
FF_INLINE Vec<std::int16_t, kCount<V>> low_halves(V v) {
  using Narrow = Vec<std::int16_t, kCount<V>>;
#if defined(__AVX512F__)
  if constexpr (kCount<V> == 8)
    return Narrow(_mm512_cvtepi64_epi16(__m512i(v)));
  else
    return Narrow(_mm512_cvtepi32_epi16(__m512i(v)));
#elif defined(__AVX2__)
  __m256i words = _mm256_and_si256(__m256i(v), _mm256_set1_epi32(0xffff));
  if constexpr (kCount<V> == 4)
    words = _mm256_permutevar8x32_epi32(words, _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0));
  return reinterpret<Narrow>(
      _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
#else
  return __builtin_convertvector(Vec<Bits<Element<V>>, kCount<V>>(v), Narrow);
#endif
}

// A whole vector. Passed where a count of lanes is expected, it selects the unmasked code.
struct Whole {};

template <class T, class S>
FF_INLINE Vec<T> load(const S* source, Whole = {}) {
  Vec<S, kLanes<T>> raw;
  std::memcpy(&raw, source, sizeof raw);
  return convert<T>(raw);
}

// The first `count` lanes, fewer than all; the others are zero.
template <class T, class S>
FF_INLINE Vec<T> load(const S* source, Index count) {
  using Raw = Vec<S, kLanes<T>>;
#if defined(__AVX512F__)
  static_assert(sizeof(Raw) <= 64);
  const __mmask64 mask = (1ULL << count * sizeof(S)) - 1;
  return convert<T>(reinterpret<Raw>(_mm512_maskz_loadu_epi8(mask, source)));
#else
  Raw raw{};
  unroll<kLanes<T> - 1>([&](auto i) FF_INLINE_LAMBDA {
    if (i < count) raw[int(i)] = source[i];
  });
  return convert<T>(raw);
#endif
}

template <class S, class V>
FF_INLINE void store(S* target, V values, Whole = {}) {
  const auto raw = __builtin_convertvector(values, Vec<S, kCount<V>>);
  std::memcpy(target, &raw, sizeof raw);
}

template <class S, class V>
FF_INLINE void store(S* target, V values, Index count) {
  const auto raw = __builtin_convertvector(values, Vec<S, kCount<V>>);
#if defined(__AVX512F__)
  _mm512_mask_storeu_epi8(target, (1ULL << count * sizeof(S)) - 1, reinterpret<__m512i>(raw));
#else
  unroll<kCount<V> - 1>([&](auto i) FF_INLINE_LAMBDA {
    if (i < count) target[i] = raw[int(i)];
  });
#endif
}

// Calls body(start, lanes) to cover [0, size), where `lanes` is Whole or, last, a count.
template <class T, class Body>
FF_INLINE void for_each_vector(Index size, const Body& body) {
  Index i = 0;
  for (; i + kLanes<T> <= size; i += kLanes<T>) body(i, Whole());
  if (i < size) body(i, size - i);
}

// 1 in the lanes that are in use, else 0.
template <class T>
FF_INLINE Vec<T> ones(Whole) {
  return broadcast<T>(1);
}
template <class T>
FF_INLINE Vec<T> ones(Index count) {
  Vec<T> position;
  unroll<kLanes<T>>([&](auto i) FF_INLINE_LAMBDA { position[int(i)] = T(i); });
  return position < T(count) ? broadcast<T>(1) : Vec<T>{};
}

// Lane i of the result is lane Pick(i) of a followed by b.
template <auto Pick, class V>
FF_INLINE V shuffle(V a, V b) {
  return [&]<int... I>(std::integer_sequence<int, I...>) FF_INLINE_LAMBDA {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, Pick(I)...);
#else
    return __builtin_shuffle(a, b, Vec<Bits<Element<V>>, kCount<V>>{Pick(I)...});
#endif
  }(std::make_integer_sequence<int, kCount<V>>());
}

constexpr int even_lane(int i) { return 2 * i; }
constexpr int odd_lane(int i) { return 2 * i + 1; }
constexpr int other_part(int i) { return i ^ 1; }  // of an interleaved complex number

template <class V>
FF_INLINE V conjugate(V interleaved) {
  V signs;
  unroll<kCount<V>>([&](auto i) FF_INLINE_LAMBDA { signs[int(i)] = i % 2 ? -1 : 1; });
  return interleaved * signs;
}

// Sums of neighbouring lanes: those of a, then those of b.
template <class V>
FF_INLINE V fold(V a, V b) {
  return shuffle<even_lane>(a, b) + shuffle<odd_lane>(a, b);
}

// out[i] = the sum of the lanes of v[i], for N a power of two. Far cheaper than N separate sums.
template <int N, int Spread = 0, class V>
FF_INLINE void sum_each(const V* v, Element<V>* out) {
  constexpr int spread = Spread ? Spread : kCount<V>;  // lanes that each total is still spread over
  constexpr int vectors = ceil_div(N * spread, kCount<V>);
  if constexpr (spread == 1) {
    std::memcpy(out, v, N * sizeof(Element<V>));
  } else {
    V folded[ceil_div(vectors, 2)];
    unroll<ceil_div(vectors, 2)>(
        [&](auto i) FF_INLINE_LAMBDA { folded[i] = fold(v[2 * i], v[(2 * i + 1) % vectors]); });
    sum_each<N, spread / 2>(folded, out);
  }
}

template <class V>
FF_INLINE Element<V> sum(V v) {
  Element<V> total;
  sum_each<1>(&v, &total);
  return total;
}

template <class V>
FF_INLINE V max(V a, V b) {
  return a > b ? a : b;
}
template <class V>
FF_INLINE V min(V a, V b) {
  return a < b ? a : b;
}
template <class V>
FF_INLINE V abs(V v) {
  using Mask = Vec<Bits<Element<V>>, kCount<V>>;
  return V(Mask(v) & ~Mask(-V{}));
}

template <class V, int Step = kCount<V> / 2>
FF_INLINE Element<V> largest(V v) {
  if constexpr (Step == 0) {
    return v[0];
  } else {
    return largest<V, Step / 2>(max(v, shuffle<[](int i) { return i ^ Step; }>(v, v)));
  }
}

template <class V>
FF_INLINE V sqrt(V v) {
  [[maybe_unused]] constexpr bool single = sizeof(Element<V>) == 4;
#if defined(__AVX512F__)
  if constexpr (single)
    return _mm512_sqrt_ps(v);
  else
    return _mm512_sqrt_pd(v);
#elif defined(__AVX2__)
  if constexpr (single)
    return _mm256_sqrt_ps(v);
  else
    return _mm256_sqrt_pd(v);
#elif defined(__SSE2__)
  if constexpr (single)
    return _mm_sqrt_ps(v);
  else
    return _mm_sqrt_pd(v);
#elif defined(__aarch64__)
  if constexpr (single)
    return V(vsqrtq_f32(float32x4_t(v)));
  else
    return V(vsqrtq_f64(float64x2_t(v)));
#else
  for (int i = 0; i < kCount<V>; ++i) v[i] = std::sqrt(v[i]);
  return v;
#endif
}

}  // namespace ff::simd
