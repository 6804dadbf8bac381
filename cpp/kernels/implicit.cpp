// Weighted least squares by conjugate gradients (Takacs, Pilaszy and Tikk, 2011), and ranking.
#include <algorithm>
#include <vector>

#include "kernels/simd.hpp"
#include "kernels/table.hpp"

namespace ff {
namespace {

using namespace simd;
using V = Vec<float>;
constexpr int kWidth = kLanes<float>;
constexpr int kBlock = std::min(8, kWidth);  // entries that share one reduction of their products
constexpr Index kLead = 16;                  // entries by which prefetches run ahead

class RowSolver {
 public:
  RowSolver(const SparseRows& rows, const WeightedRows& problem)
      : rows_(rows), p_(problem), vectors_(problem.width / kWidth), space_(6 * vectors_) {
    for (Index k = 0; k < vectors_; ++k) {
      diagonal()[k] = load<float>(p_.diagonal + k * kWidth);
      inverse()[k] = 1 / diagonal()[k];
    }
  }

  // Returns the row's loss afterwards.
  double solve(Index row) {
    float* factor = p_.factors + row * p_.width;
    V *residual = part(2), *direction = part(3), *image = part(4), *change = part(5);
    if (rows_.starts[row] == rows_.starts[row + 1]) {
      std::fill_n(factor, p_.width, 0.0f);
      return 0;
    }

    V loss{};
    for (Index k = 0; k < vectors_; ++k) {
      direction[k] = load<float>(factor + k * kWidth);
      residual[k] = -diagonal()[k] * direction[k];
      loss -= residual[k] * direction[k];
      change[k] = V{};
    }
    add_entries<true>(row, direction, residual, loss);
    float size = preconditioned_size(residual);
    const float goal = std::max(p_.reduction * size, kNegligible);

    float fall = 0;
    float momentum = 0;
    for (int step = 0; step < p_.most_steps && size > goal; ++step) {
      for (Index k = 0; k < vectors_; ++k) {
        direction[k] = inverse()[k] * residual[k] + momentum * direction[k];
        image[k] = diagonal()[k] * direction[k];
      }
      add_entries<false>(row, direction, image, loss);
      V products{};
      for (Index k = 0; k < vectors_; ++k) products += direction[k] * image[k];
      const float curvature = sum(products);
      if (!(curvature > 0)) break;
      const float length = size / curvature;
      for (Index k = 0; k < vectors_; ++k) {
        change[k] += length * direction[k];
        residual[k] -= length * image[k];
      }
      fall += length * size;
      const float next = preconditioned_size(residual);
      momentum = next / size;
      size = next;
    }
    for (Index k = 0; k < vectors_; ++k) {
      store(factor + k * kWidth, load<float>(factor + k * kWidth) + p_.relaxation * change[k]);
    }
    return sum(loss) - p_.relaxation * (2 - p_.relaxation) * fall;
  }

 private:
  // A squared gradient that leaves predictions of order 1 right to their rounding. Going on from
  // there would only make subnormal numbers, which are slow.
  static constexpr float kNegligible = 1e-16f;

  V* part(int which) { return space_.data() + which * vectors_; }
  V* diagonal() { return part(0); }
  V* inverse() { return part(1); }

  FF_INLINE float preconditioned_size(const V* residual) {
    V total{};
    for (Index k = 0; k < vectors_; ++k) total += inverse()[k] * residual[k] * residual[k];
    return sum(total);
  }

  // With s = x . v for each entry: out += (c - 1) s v, which is the entries' part of the Hessian;
  // or for the `Residual`, out += (c - (c - 1) s) v, and their loss is added.
  template <bool Residual>
  FF_INLINE void add_entries(Index row, const V* x, V* out, V& loss) {
    const Index end = rows_.starts[row + 1];
    Index first = rows_.starts[row];
    for (; first + kBlock <= end; first += kBlock) add_block<Residual, kBlock>(first, x, out, loss);
    unroll<3>([&](auto halvings) FF_INLINE_LAMBDA {
      constexpr int kSize = 4 >> halvings;
      if (first + kSize > end) return;
      add_block<Residual, kSize>(first, x, out, loss);
      first += kSize;
    });
  }

  template <bool Residual, int N>
  FF_INLINE void add_block(Index first, const V* x, V* out, V& loss) {
    const Index vectors = vectors_;
    const float* others[N];
    unroll<N>([&](auto e) FF_INLINE_LAMBDA {
      others[e] = p_.others + rows_.columns[first + e] * p_.width;
    });
    const bool looks_ahead = Residual && first + kLead + N <= rows_.starts[rows_.rows];
    for (int e = 0; looks_ahead && e < N; ++e) {
      const float* upcoming = p_.others + rows_.columns[first + kLead + e] * p_.width;
      for (Index k = 0; k < p_.width; k += kPadding) __builtin_prefetch(upcoming + k);
    }

    V products[N] = {};
    for (Index k = 0; k < vectors; ++k) {
      unroll<N>([&](auto e) FF_INLINE_LAMBDA {
        products[e] += x[k] * load<float>(others[e] + k * kWidth);
      });
    }
    using Few = Vec<float, std::max(N, 4)>;
    Few s{}, values{};
    sum_each<N>(products, reinterpret_cast<float*>(&s));
    std::memcpy(&values, static_cast<const float*>(rows_.values) + first, N * sizeof(float));
    const Few c = p_.confidence * values;
    const Few excess = values > 0 ? c - 1 : Few{};
    const Few weights = Residual ? c - excess * s : excess * s;
    if constexpr (Residual) loss += reinterpret<V>(c - s * (c + weights));

    for (Index k = 0; k < vectors; ++k) {
      V total = out[k];
      unroll<N>([&](auto e) FF_INLINE_LAMBDA {
        total += weights[int(e)] * load<float>(others[e] + k * kWidth);
      });
      out[k] = total;
    }
  }

  const SparseRows rows_;
  const WeightedRows p_;
  const Index vectors_;
  std::vector<V> space_;
};

double solve_weighted_rows(const SparseRows& rows, const WeightedRows& problem) {
  RowSolver solver(rows, problem);
  double loss = 0;
  for (Index row = 0; row < rows.rows; ++row) loss += solver.solve(row);
  return loss;
}

Index count_at_least(const float* values, Index size, float level) {
  std::int32_t count = 0;
#pragma omp simd reduction(+ : count)
  for (Index i = 0; i < size; ++i) count += values[i] >= level;
  return count;
}

}  // namespace

void add_implicit_kernels(Kernels& table) {
  table.solve_weighted_rows = solve_weighted_rows;
  table.count_at_least = count_at_least;
}

}  // namespace ff
