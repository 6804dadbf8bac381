// Real rows against several vectors at once, in register tiles. Complex matrices, low-rank
// unknowns and batches all come here as more vectors.
#include <algorithm>
#include <limits>

#include "kernels/simd.hpp"
#include "kernels/table.hpp"

namespace ff {
namespace {

using namespace simd;

constexpr int kTileRows = 4;
constexpr int kTileVectors = kRegisters / 8;

template <class S>
FF_INLINE const S* row_of(const char* data, Index stride, Index row) {
  return reinterpret_cast<const S*>(data + row * stride);
}

// Calls tile(first_row, first_vector, rows, vectors) with constant sizes that cover the block.
template <class Tile>
FF_INLINE void for_each_tile(Index rows, Index vectors, const Tile& tile) {
  Index k = 0;
  const auto strips = [&](auto count) FF_INLINE_LAMBDA {
    for (; k + count <= vectors; k += count) {
      Index i = 0;
      for (; i + kTileRows <= rows; i += kTileRows) {
        tile(i, k, std::integral_constant<int, kTileRows>(), count);
      }
      if (rows & 2) tile(i, k, std::integral_constant<int, 2>(), count);
      if (rows & 1) tile(rows - 1, k, std::integral_constant<int, 1>(), count);
    }
  };
  if constexpr (kTileVectors > 2) strips(std::integral_constant<int, kTileVectors>());
  strips(std::integral_constant<int, 2>());
  strips(std::integral_constant<int, 1>());
}

// Covers a block in panels short enough for a tile's vectors to stay in the L1 cache.
template <class T, class Body>
FF_INLINE void for_each_panel(const RowBlock& block, Index vectors, const Body& body) {
  constexpr Index kLongest = 2048 / sizeof(T);
  const bool whole = vectors <= 2 || block.length <= kLongest;
  const Index width =
      whole ? block.length : round_up(ceil_div(block.length, ceil_div(block.length, kLongest)), 64);
  for (Index start = 0; start < block.length; start += width)
    body(start, std::min(width, block.length - start));
}

// The next block is fetched while this one is in use. Of every four rows, a kernel takes all or its
// own two: in its first strip of vectors, or spread over two if it has more.
template <class S, bool IsAdjoint>
struct Lookahead {
  FF_INLINE Lookahead(const RowBlock& block, Index i, Index k, Index vectors)
      : stride(block.stride) {
    const bool spread = vectors > kTileVectors;
    if (!block.next || (k > 0 && !(spread && k == kTileVectors))) return;
    rows = (block.read_twice ? 2 : 4) >> spread;
    first = block.next + (i + (k > 0) * rows + 2 * (IsAdjoint && block.read_twice)) * stride;
  }

  FF_INLINE void fetch(Index j) const {
    if (rows == 0 || j * sizeof(S) % 64) return;
    const auto row = [&](Index r) FF_INLINE_LAMBDA {
      __builtin_prefetch(first + r * stride + j * sizeof(S), 0, 2);
    };
    row(0);
    if (rows > 1) row(1);
    if (rows > 2) row(2), row(3);
  }

  const char* first = nullptr;
  Index stride, rows = 0;
};

template <class S, class T>
void forward(const RowBlock& shared, Bundle<const T> vectors, Bundle<T> products) {
  const RowBlock block = shared;
  for_each_panel<T>(block, vectors.count, [&](Index start, Index length) FF_INLINE_LAMBDA {
    for_each_tile(
        block.rows, vectors.count, [&](Index i, Index k, auto R, auto K) FF_INLINE_LAMBDA {
          const Lookahead<S, false> lookahead(block, i, k, vectors.count);
          Vec<T> totals[R * K] = {};
          for_each_vector<T>(length, [&](Index offset, auto lanes) FF_INLINE_LAMBDA {
            const Index j = start + offset;
            lookahead.fetch(j);
            Vec<T> x[K()];
            unroll<K>([&](auto c) FF_INLINE_LAMBDA {
              x[c] = load<T>(vectors.data + (k + c) * vectors.stride + j, lanes);
            });
            unroll<R>([&](auto r) FF_INLINE_LAMBDA {
              const Vec<T> a = load<T>(row_of<S>(block.data, block.stride, i + r) + j, lanes);
              unroll<K>([&](auto c) FF_INLINE_LAMBDA { totals[c * R + r] += a * x[c]; });
            });
          });
          T sums[R * K];
          sum_each<R * K>(totals, sums);
          unroll<K>([&](auto c) FF_INLINE_LAMBDA {
            T* target = products.data + (k + c) * products.stride + i;
            if (start == 0) return void(std::memcpy(target, sums + c * R, R * sizeof(T)));
            for (int r = 0; r < R; ++r) target[r] += sums[c * R + r];
          });
        });
  });
}

template <class S, class T>
void adjoint(const RowBlock& shared, Bundle<const T> residuals, Bundle<T> vectors) {
  const RowBlock block = shared;
  for_each_panel<T>(block, vectors.count, [&](Index start, Index length) FF_INLINE_LAMBDA {
    for_each_tile(
        block.rows, vectors.count, [&](Index i, Index k, auto R, auto K) FF_INLINE_LAMBDA {
          const Lookahead<S, true> lookahead(block, i, k, vectors.count);
          Vec<T> weights[R * K];
          unroll<R * K>([&](auto e) FF_INLINE_LAMBDA {
            weights[e] = broadcast(residuals.data[(k + e / R) * residuals.stride + i + e % R]);
          });
          for_each_vector<T>(length, [&](Index offset, auto lanes) FF_INLINE_LAMBDA {
            const Index j = start + offset;
            lookahead.fetch(j);
            Vec<T> a[R()];
            unroll<R>([&](auto r) FF_INLINE_LAMBDA {
              a[r] = load<T>(row_of<S>(block.data, block.stride, i + r) + j, lanes);
            });
            unroll<K>([&](auto c) FF_INLINE_LAMBDA {
              T* target = vectors.data + (k + c) * vectors.stride + j;
              Vec<T> total = load<T>(target, lanes);
              unroll<R>([&](auto r) FF_INLINE_LAMBDA { total += weights[c * R + r] * a[r]; });
              store(target, total, lanes);
            });
          });
        });
  });
}

template <class T>
void pack(const double* x, const double* origin, Index length, Bundle<T> vectors) {
  for (Index k = 1; k <= vectors.count; ++k)
    std::fill_n(vectors.data + k * vectors.stride - kPadding, kPadding, 0);
  for_each_vector<double>(length, [&](Index j, auto lanes) FF_INLINE_LAMBDA {
    Vec<double> v = load<double>(x + j, lanes);
    if (origin) v -= load<double>(origin + j, lanes);
    store(vectors.data + j, vectors.count == 2 ? conjugate(v) : v);
    if (vectors.count == 2) store(vectors.data + vectors.stride + j, shuffle<other_part>(v, v));
  });
}

template <class T>
void merge_parts(Bundle<T> pair) {
  for (Index j = 0; j < pair.stride; j += kLanes<T>) {
    const Vec<T> imaginary = load<T>(pair.data + pair.stride + j);
    store(pair.data + j,
          conjugate(load<T>(pair.data + j)) + shuffle<other_part>(imaginary, imaginary));
  }
}

// Several rows at a time, so that their reductions overlap.
template <class S>
void survey(const RowBlock& shared, RowSize* sizes, std::int16_t* compact) {
  using T = std::conditional_t<std::is_same_v<S, double>, double, float>;
  const RowBlock block = shared;
  const Index padded = round_up(block.length, kPadding);
  // Adding this leaves the nearest integer in the low bits of the mantissa.
  constexpr T kRounder = 1.5 / std::numeric_limits<T>::epsilon();
  for_each_tile(block.rows, 1, [&](Index i, Index, auto R, auto) FF_INLINE_LAMBDA {
    const auto row = [&](Index r)
                         FF_INLINE_LAMBDA { return row_of<S>(block.data, block.stride, i + r); };
    Vec<T> peaks[R()] = {}, energies[R()] = {};
    for_each_vector<T>(block.length, [&](Index j, auto lanes) FF_INLINE_LAMBDA {
      unroll<R>([&](auto r) FF_INLINE_LAMBDA {
        peaks[r] = max(abs(load<T>(row(r) + j, lanes)), peaks[r]);
      });
    });
    T scales[R()], totals[R()];
    unroll<R>([&](auto r) FF_INLINE_LAMBDA {
      const T peak = std::max(largest(peaks[r]), T(kCompactPeak) * std::numeric_limits<T>::min());
      sizes[i + r].peak = peak;
      scales[r] = T(kCompactPeak) / peak;
      if (compact) std::fill_n(compact + (i + r + 1) * padded - kPadding, kPadding, 0);
    });
    const Index ahead = i + 2 * R <= block.rows ? R : 0;
    for_each_vector<T>(block.length, [&](Index j, auto lanes) FF_INLINE_LAMBDA {
      unroll<R>([&](auto r) FF_INLINE_LAMBDA {
        __builtin_prefetch(row(r + ahead) + j, 0, 2);
        const Vec<T> scaled = load<T>(row(r) + j, lanes) * scales[r];
        energies[r] += scaled * scaled;
        if (compact) store(compact + (i + r) * padded + j, low_halves(scaled + kRounder));
      });
    });
    sum_each<R>(energies, totals);
    unroll<R>([&](auto r) FF_INLINE_LAMBDA {
      sizes[i + r].energy = totals[r] / (kCompactPeak * kCompactPeak);
    });
  });
}

}  // namespace

void add_dense_kernels(Kernels& table) {
  table.single.pack = pack<float>;
  table.twice.pack = pack<double>;
  table.single.merge_parts = merge_parts<float>;
  table.twice.merge_parts = merge_parts<double>;
  for_each_storage([&]<class S>(Storage storage, S) {
    table.survey[storage] = survey<S>;
    if constexpr (!std::is_same_v<S, double>) {
      table.single.forward[storage] = forward<S, float>;
      table.single.adjoint[storage] = adjoint<S, float>;
    }
    if constexpr (!std::is_same_v<S, float>) {
      table.twice.forward[storage] = forward<S, double>;
      table.twice.adjoint[storage] = adjoint<S, double>;
    }
  });
}

}  // namespace ff
