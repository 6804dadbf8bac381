// Entries of a low-rank product at chosen places, and the gradients of their misfit.
#include <algorithm>

#include "kernels/table.hpp"
#include "kernels/trim.hpp"

namespace ff {
namespace {

using namespace simd;

constexpr int kGroup = 8;  // dot products that share their final sums

// out[k] = the sum over lanes of term(a(k), b(k)), for a group of pairs of rows.
template <class T, class A, class B, class Term>
FF_INLINE void group_of_dots(Index width, const A& a, const B& b, const Term& term, T* out) {
  const T *left[kGroup], *right[kGroup];
  unroll<kGroup>([&](auto k) FF_INLINE_LAMBDA { left[k] = a(k), right[k] = b(k); });
  Vec<T> totals[kGroup] = {};
  for_each_vector<T>(width, [&](Index j, auto lanes) FF_INLINE_LAMBDA {
    unroll<kGroup>([&](auto k) FF_INLINE_LAMBDA {
      totals[k] += term(load<T>(left[k] + j, lanes), load<T>(right[k] + j, lanes));
    });
  });
  sum_each<kGroup>(totals, out);
}

constexpr auto kProduct = [](auto a, auto b) FF_INLINE_LAMBDA { return a * b; };

template <class T>
Index sampled_product(Bundle<const T> left, Bundle<const T> right, bool complex, const Index* rows,
                      const Index* cols, Index count, T* out) {
  constexpr Index kAhead = 3 * kGroup;
  const T *u = left.data, *v = right.data;
  const Index width = left.stride;
  Index checked = 0;
  for (Index first = 0; first < count; first += kGroup) {
    for (const Index end = std::min(count, first + kAhead); checked < end; ++checked) {
      if (size_t(rows[checked]) >= size_t(left.count) ||
          size_t(cols[checked]) >= size_t(right.count))
        return checked;
      for (const T* line : {u + rows[checked] * width, v + cols[checked] * width}) {
        __builtin_prefetch(line);
        __builtin_prefetch(line + width - 1);
      }
    }
    const Index last = std::min<Index>(kGroup, count - first) - 1;
    const auto a = [&](Index k)
                       FF_INLINE_LAMBDA { return u + rows[first + std::min(k, last)] * width; };
    const auto b = [&](Index k)
                       FF_INLINE_LAMBDA { return v + cols[first + std::min(k, last)] * width; };
    T real[kGroup], imaginary[kGroup];
    group_of_dots(width, a, b, kProduct, real);
    if (!complex) {
      if (last == kGroup - 1)
        std::copy_n(real, kGroup, out + first);
      else
        std::copy_n(real, last + 1, out + first);
      continue;
    }
    group_of_dots(
        width, a, b,
        [](auto x, auto y) FF_INLINE_LAMBDA { return conjugate(shuffle<other_part>(x, x)) * y; },
        imaginary);
    for (Index k = 0; k <= last; ++k)
      out[2 * (first + k)] = real[k], out[2 * (first + k) + 1] = imaginary[k];
  }
  return count;
}

template <class S>
void row_residuals(const SparseRows& rows, const RowResiduals& shared) {
  using V = Vec<double>;
  constexpr Index kChunk = 128;
  const RowResiduals p = shared;
  const S* values = static_cast<const S*>(rows.values);
  const int shift = rows.complex;
  const double* features[kChunk + kGroup];
  alignas(64) double residuals[kChunk + kGroup], limits[kChunk];
  for (Index row = 0; row < rows.rows; ++row) {
    const double* own = p.own + row * p.width;
    double* sum = p.sums ? p.sums + row * p.width : nullptr;
    if (sum) std::fill_n(sum, p.width, 0.0);
    V totals[kTallies] = {};
    for (Index first = rows.starts[row] << shift, end = rows.starts[row + 1] << shift; first < end;
         first += kChunk) {
      const Index count = std::min(kChunk, end - first);
      for (Index k = 0; k < count; ++k) {
        const Index e = first + k,
                    column = (Index(rows.columns[e >> shift]) << shift) + (e & shift);
        features[k] = p.features + column * p.feature_stride;
        if (p.row_limits) limits[k] = std::max(p.row_limits[row], p.column_limits[column]);
      }
      std::fill_n(features + count, kGroup, features[0]);
      for (Index k = 0; k < count; k += kGroup) {
        group_of_dots(
            p.width, [&](Index) FF_INLINE_LAMBDA { return own; },
            [&](Index i) FF_INLINE_LAMBDA { return features[k + i]; }, kProduct, residuals + k);
      }
      for_each_vector<double>(count, [&](Index k, auto lanes) FF_INLINE_LAMBDA {
        V r = load<double>(values + first + k, lanes) - load<double>(residuals + k, lanes),
          tallies[kTallies] = {};
        if (p.residuals) store(p.residuals + first + k - (rows.starts[0] << shift), r, lanes);
        tallies[kEnergy] = r * r;
        if (p.row_limits)
          r = trim<double>(ones<double>(lanes) > 0 ? r : broadcast<double>(NAN),
                           load<double>(limits + k, lanes), p.influence, tallies);
        unroll<kTallies>([&](auto t) FF_INLINE_LAMBDA { totals[t] += tallies[t]; });
        store(residuals + k, r);
      });
      if (!sum) continue;
      std::fill_n(residuals + count, kGroup, 0.0);
      for_each_vector<double>(p.width, [&](Index j, auto lanes) FF_INLINE_LAMBDA {
        V parts[4] = {load<double>(sum + j, lanes)};
        for (Index k = 0; k < count; k += 4) {
          unroll<4>([&](auto i) FF_INLINE_LAMBDA {
            parts[i] += residuals[k + i] * load<double>(features[k + i] + j);
          });
        }
        store(sum + j, (parts[0] + parts[1]) + (parts[2] + parts[3]), lanes);
      });
    }
    for (int t = 0; p.tallies && t < kTallies; ++t)
      p.tallies[row * kTallies + t] = simd::sum(totals[t]);
  }
}

}  // namespace

void add_sampled_kernels(Kernels& table) {
  table.single.sampled_product = sampled_product<float>;
  table.twice.sampled_product = sampled_product<double>;
  table.row_residuals[kFloat32] = row_residuals<float>;
  table.row_residuals[kFloat64] = row_residuals<double>;
}

}  // namespace ff
