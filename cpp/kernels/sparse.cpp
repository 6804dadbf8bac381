// Compressed sparse rows against vectors whose components are adjacent.
#include "kernels/simd.hpp"
#include "kernels/table.hpp"

namespace ff {
namespace {

using namespace simd;

template <int N>
using Part = Vec<double, N>;

template <int N>
FF_INLINE Part<N> read(const double* source) {
  Part<N> part;
  std::memcpy(&part, source, sizeof part);
  return part;
}

// i times interleaved complex numbers.
template <int N>
FF_INLINE Part<N> rotate(Part<N> v) {
  if constexpr (N > 1) v = -conjugate(shuffle<other_part>(v, v));
  return v;
}

// Calls body(first, count) with constant counts that cover `width` components, widest first.
template <int N = kLanes<double>, class Body>
FF_INLINE void for_each_part(Index width, const Body& body, Index first = 0) {
  for (; first + N <= width; first += N) body(first, std::integral_constant<int, N>());
  if constexpr (N > 1) for_each_part<N / 2>(width, body, first);
}

template <class S>
void forward(const SparseRows& a, const double* x, Index width, Bundle<double> products) {
  const S* values = static_cast<const S*>(a.values);
  for_each_part(width, [&](Index first, auto N) FF_INLINE_LAMBDA {
    for (Index i = 0; i < a.rows; ++i) {
      const auto entry = [&](Index e)
                             FF_INLINE_LAMBDA { return read<N>(x + a.columns[e] * width + first); };
      Part<N> one{}, other{};
      Index e = a.starts[i];
      const Index end = a.starts[i + 1];
      if (a.complex) {
        for (; e < end; ++e) {
          one += double(values[2 * e]) * entry(e);
          other += double(values[2 * e + 1]) * entry(e);
        }
        other = rotate<N>(other);
      } else {
        for (; e + 1 < end; e += 2) {
          one += double(values[e]) * entry(e);
          other += double(values[e + 1]) * entry(e + 1);
        }
        if (e < end) one += double(values[e]) * entry(e);
      }
      one += other;
      for (int c = 0; c < N; ++c) products.data[(first + c) * products.stride + i] = one[c];
    }
  });
}

template <class S>
void adjoint(const SparseRows& a, Bundle<const double> residuals, Index width, double* x) {
  const S* values = static_cast<const S*>(a.values);
  const std::int32_t* columns = a.columns;
  for_each_part(width, [&](Index first, auto N) FF_INLINE_LAMBDA {
    const auto add = [&](Index e, Part<N> term) FF_INLINE_LAMBDA {
      double* target = x + columns[e] * width + first;
      term += read<N>(target);
      std::memcpy(target, &term, sizeof term);
    };
    for (Index i = 0; i < a.rows; ++i) {
      Part<N> r{};
      for (int c = 0; c < N; ++c) r[c] = residuals.data[(first + c) * residuals.stride + i];
      const Index end = a.starts[i + 1];
      if (a.complex) {
        const Part<N> turned = rotate<N>(r);
        for (Index e = a.starts[i]; e < end; ++e) {
          add(e, double(values[2 * e]) * r - double(values[2 * e + 1]) * turned);
        }
      } else {
        for (Index e = a.starts[i]; e < end; ++e) add(e, double(values[e]) * r);
      }
    }
  });
}

}  // namespace

void add_sparse_kernels(Kernels& table) {
  table.sparse_forward[kFloat32] = forward<float>;
  table.sparse_forward[kFloat64] = forward<double>;
  table.sparse_adjoint[kFloat32] = adjoint<float>;
  table.sparse_adjoint[kFloat64] = adjoint<double>;
}

}  // namespace ff
