// The entrywise steps of robust PCA on a tile of residuals, and order statistics.
#include <algorithm>

#include "kernels/table.hpp"
#include "kernels/trim.hpp"

namespace ff {
namespace {

using namespace simd;

template <class T>
FF_INLINE Vec<T> load_gains(const double* gains, auto lanes) {
  Vec<T> result{};
  if constexpr (std::is_same_v<decltype(lanes), Whole>) {
    for (int k = 0; k < kLanes<T>; ++k) result[k] = gains[k];
  } else {
    for (Index k = 0; k < lanes; ++k) result[k] = gains[k];
  }
  return result;
}

template <class S, class T>
void load_tile(const TileSource& shared, Bundle<T> tile) {
  using W = std::conditional_t<(sizeof(S) > sizeof(T)), S, T>;  // The gain comes before rounding.
  const TileSource source = shared;
  const Vec<W> gap = broadcast<W>(NAN);
  for (Index i = 0; i < source.rows; ++i) {
    const S* row = reinterpret_cast<const S*>(source.data + i * source.stride);
    const std::uint8_t* observed =
        source.observed ? source.observed + i * source.observed_stride : nullptr;
    T* out = tile.data + i * tile.stride;
    std::fill_n(out + round_up(source.length, kPadding) - kPadding, kPadding, T(NAN));
    for_each_vector<W>(source.length, [&](Index j, auto lanes) FF_INLINE_LAMBDA {
      if (j * sizeof(S) % 64 == 0)
        __builtin_prefetch(reinterpret_cast<const char*>(row + j) + source.rows * source.stride, 0,
                           2);
      Vec<W> value = load<W>(row + j, lanes) * W(source.gain);
      if (source.row_gain)
        value *= load_gains<W>(source.col_gain + j, lanes) * W(source.row_gain[i]);
      store(out + j, !observed ? value : load<W>(observed + j, lanes) > 0 ? value : gap, lanes);
    });
  }
}

template <class T, Influence kInfluence>
void trim_with(Bundle<T> tile, Index length, const T* row_limits, const T* column_limits,
               double* row_tallies, Bundle<T> column_tallies) {
  Index i = 0;
  const auto strips = [&](auto R) FF_INLINE_LAMBDA {
    for (; i + R <= tile.count; i += R) {
      Vec<T> by_row[R * 4] = {};
      for (Index j = 0; j < length; j += kLanes<T>) {
        const Vec<T> limit = load<T>(column_limits + j);
        Vec<T> by_column[kTallies];
        unroll<kTallies>([&](auto t) FF_INLINE_LAMBDA {
          by_column[t] = load<T>(column_tallies.data + t * column_tallies.stride + j);
        });
        unroll<R>([&](auto r) FF_INLINE_LAMBDA {
          T* place = tile.data + (i + r) * tile.stride + j;
          Vec<T> tallies[kTallies];
          store(place, trim<T>(load<T>(place), max(limit, broadcast(row_limits[i + r])), kInfluence,
                               tallies));
          unroll<kTallies>([&](auto t) FF_INLINE_LAMBDA {
            by_row[4 * r + t] += tallies[t];
            by_column[t] += tallies[t];
          });
        });
        unroll<kTallies>([&](auto t) FF_INLINE_LAMBDA {
          store(column_tallies.data + t * column_tallies.stride + j, by_column[t]);
        });
      }
      T totals[R * 4];
      sum_each<R * 4>(by_row, totals);
      for (int e = 0; e < R * kTallies; ++e)
        row_tallies[i * kTallies + e] += totals[e / kTallies * 4 + e % kTallies];
    }
  };
  strips(std::integral_constant<int, kRegisters / 8>());
  strips(std::integral_constant<int, 1>());
}

template <class T>
void trim_tile(Bundle<T> tile, Index length, const T* row_limits, const T* column_limits,
               Influence influence, double* row_tallies, Bundle<T> column_tallies) {
  using enum Influence;
  constexpr decltype(&trim_with<T, kTrim>) kVersions[] = {trim_with<T, kTrim>, trim_with<T, kClip>,
                                                          trim_with<T, kCount>};
  kVersions[int(influence)](tile, length, row_limits, column_limits, row_tallies, column_tallies);
}

// What lies on either side of a trial cut.
template <class T>
struct Split {
  Index above;
  T lowest_above, highest_below;
};

template <class T>
Split<T> split(const T* values, Index size, T cut) {
  const Vec<T> none = broadcast<T>(-1), far = broadcast<T>(INFINITY);
  Vec<Bits<T>, kLanes<T>> counts{};
  Vec<T> lowest[2] = {far, far}, highest[2] = {none, none};
  const auto visit = [&](Index j, auto k) FF_INLINE_LAMBDA {
    const Vec<T> v = abs(load<T>(values + j));
    counts = v > cut ? counts + 1 : counts;
    lowest[k] = min(v > cut ? v : far, lowest[k]);
    highest[k] = max(v <= cut ? v : none, highest[k]);
  };
  Index j = 0;
  for (; j + kLanes<T> < size; j += 2 * kLanes<T>)
    unroll<2>([&](auto k) FF_INLINE_LAMBDA { visit(j + k * kLanes<T>, k); });
  if (j < size) visit(j, 0);
  return {sum(counts), -largest(-min(lowest[0], lowest[1])), largest(max(highest[0], highest[1]))};
}

// A count takes an eighth of a cycle an entry, so narrowing a bracket by counts beats partitioning.
template <class T>
T largest_after(const T* values, Index size, Index rank, T guess) {
  T low = 0,
    high = std::numeric_limits<T>::max();   // the answer is within these, which become entries
  double count_low = size, count_high = 0;  // entries from `low` on, and above `high`
  bool bounded = false;
  T cut = guess > 0 && guess < high ? guess : 1;
  for (int step = 0;; ++step) {
    const Split<T> found = split(values, size, cut);
    if (found.above == rank + 1) return found.lowest_above;
    if (found.above == rank || (found.above < rank && found.highest_below < 0))
      return std::max<T>(found.highest_below, 0);
    if (found.above > rank) {
      low = found.lowest_above, count_low = found.above;
    } else {
      high = found.highest_below, count_high = found.above, bounded = true;
    }
    if (low >= high) return low;
    if (step % 4 == 3 && step > 4) {  // Halving the bit patterns bounds the worst case.
      cut = reinterpret<T>(reinterpret<Bits<T>>(low) / 2 + reinterpret<Bits<T>>(high) / 2);
    } else if (bounded) {
      const double share =
          std::log((count_low + 1) / (rank + 1.5)) / std::log((count_low + 1) / (count_high + 1));
      cut = low + (high - low) * T(share);
    } else {
      cut = low * T(1 + std::log((count_low + 1) / (rank + 1.0)) * (1 << std::min(step, 20)) / 2);
    }
    if (!(cut >= low && cut < high)) cut = low;
  }
}

template <class T>
void add(PrecisionKernels<T>& table) {
  for_each_storage(
      [&]<class S>(Storage storage, S) { table.load_tile[storage] = load_tile<S, T>; });
  table.trim_tile = trim_tile<T>;
  table.largest_after = largest_after<T>;
}

}  // namespace

void add_tile_kernels(Kernels& table) {
  add(table.single);
  add(table.twice);
}

}  // namespace ff
