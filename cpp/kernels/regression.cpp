// The regressions of alternating least squares. Each row's Gram matrix is built from a gathered
// chunk of its features; then as many rows as there are lanes are solved at once.
#include <algorithm>
#include <array>
#include <vector>

#include "kernels/simd.hpp"
#include "kernels/table.hpp"

namespace ff {
namespace {

using namespace simd;
using V = Vec<double>;
constexpr int kWidth = kLanes<double>;
constexpr int kTileBlocks = kRegisters == 32 ? 3 : 2;
constexpr Index kChunk = 96;

// gram[first + r][block + b] (+)= sum over the chunk, for R rows and B vectors.
template <int R, int B>
void gram_tile(const double* chunk, Index count, Index stride, Index first, Index block, bool fresh,
               double* gram) {
  V totals[R * B] = {};
  for (const double* f = chunk; f < chunk + count * stride; f += stride) {
    V blocks[B];
    unroll<B>([&](auto b) FF_INLINE_LAMBDA { blocks[b] = load<double>(f + (block + b) * kWidth); });
    unroll<R * B>([&](auto e) FF_INLINE_LAMBDA { totals[e] += f[first + e / B] * blocks[e % B]; });
  }
  unroll<R * B>([&](auto e) FF_INLINE_LAMBDA {
    double* target = gram + (first + e / B) * stride + (block + e % B) * kWidth;
    store(target, fresh ? totals[e] : totals[e] + load<double>(target));
  });
}

void add_gram(const double* chunk, Index count, Index stride, Index size, bool fresh,
              double* gram) {
  static constexpr auto kTiles = []<int... I>(std::integer_sequence<int, I...>) {
    return std::array{gram_tile<I / kTileBlocks + 1, I % kTileBlocks + 1>...};
  }(std::make_integer_sequence<int, kWidth * kTileBlocks>());
  for (Index first = 0; first < size; first += kWidth) {
    const Index rows = std::min<Index>(kWidth, size - first), blocks = first / kWidth + 1;
    for (Index block = 0; block < blocks; block += kTileBlocks) {
      kTiles[(rows - 1) * kTileBlocks + std::min<Index>(kTileBlocks, blocks - block) - 1](
          chunk, count, stride, first, block, fresh, gram);
    }
  }
}

// Replaces a packed positive definite matrix by minus its inverse, one pivot at a time.
void sweep_pivots(V* a, Index size, V* column) {
  V* floors = column + size;
  for (Index k = 0; k < size; ++k) floors[k] = 1e-15 * a[packed(k, k)] + 1e-200;
  for (Index k = 0; k < size; ++k) {
    for (Index i = 0; i < size; ++i) column[i] = a[packed(i, k)];
    const V inverse = 1 / max(column[k], floors[k]);
    V* row = a;
    for (Index i = 0; i < size; row += ++i) {
      const V factor = column[i] * inverse;
      for (Index j = 0; j <= i; ++j) row[j] -= factor * column[j];
    }
    for (Index i = 0; i < size; ++i) a[packed(i, k)] = column[i] * inverse;
    a[packed(k, k)] = -inverse;
  }
}

// out = a x for packed symmetric a.
void multiply(const V* a, const V* x, Index size, V* out) {
  for (Index i = 0; i < size; a += ++i) {
    V total = a[i] * x[i];
    for (Index j = 0; j < i; ++j) {
      total += a[j] * x[j];
      out[j] += a[j] * x[i];
    }
    out[i] = total;
  }
}

V inner(const V* a, const V* b, Index size) {
  V total{};
  for (Index i = 0; i < size; ++i) total += a[i] * b[i];
  return total;
}

template <class S>
class Solver {
 public:
  Solver(const SparseRows& rows, const Regression& problem)
      : rows_(rows),
        p_(problem),
        size_(problem.size),
        entries_(triangle(size_ + 1)),
        blocks_(ceil_div(size_ + 1, kWidth)),
        chunk_(kChunk * blocks_),
        gram_((size_ + 1) * blocks_),
        spread_sum_(ceil_div(entries_, kWidth)),
        data_(entries_),
        spread_(entries_),
        system_(entries_),
        theta_(size_ + 1),
        right_(size_ + 1),
        step_(size_ + 1),
        scratch_(2 * size_ + 1) {}

  void run() {
    for (Index first = 0; first < rows_.rows; first += kWidth) {
      const int lanes = std::min<Index>(kWidth, rows_.rows - first);
      for (int lane = 0; lane < lanes; ++lane) gather(first + lane, lane);
      if (p_.spreads && p_.spread_stride == 0) {
        for (Index e = 0; e < entries_; ++e) spread_[e] = counts_ * p_.spreads[e];
      }
      solve(first, lanes);
    }
  }

 private:
  static double* numbers(std::vector<V>& vectors) {
    return reinterpret_cast<double*>(vectors.data());
  }

  void gather(Index row, int lane) {
    const Index begin = rows_.starts[row], end = rows_.starts[row + 1], stride = blocks_ * kWidth;
    const int shift = rows_.complex;
    const Index size = size_, feature_stride = p_.feature_stride;
    const S* values = static_cast<const S*>(rows_.values);
    const std::int32_t* columns = rows_.columns;
    const double* features = p_.features;
    V target_lane{};
    target_lane[size % kWidth] = 1;
    Index first = begin << shift;
    do {
      const Index count = std::min(kChunk, (end << shift) - first);
      double* out = numbers(chunk_);
      for (Index e = first; e < first + count; ++e, out += stride) {
        const double* f =
            features + ((Index(columns[e >> shift]) << shift) + (e & shift)) * feature_stride;
        Index j = 0;
        for (; j + kWidth < stride; j += kWidth) store(out + j, load<double>(f + j));
        store(out + j, load<double>(f + j) + values[e] * f[size + 1] * target_lane);
      }
      add_gram(numbers(chunk_), count, stride, size + 1, first == begin << shift, numbers(gram_));
      first += count;
    } while (first < end << shift);

    double* target = numbers(data_) + lane;
    for (Index a = 0; a <= size; ++a) {
      const double* source = numbers(gram_) + a * stride;
      for (Index b = 0; b <= a; ++b, target += kWidth) *target = source[b];
    }
    if (p_.spreads && p_.spread_stride) gather_spreads(begin, end, lane);
    for (Index a = 0; a < size; ++a) numbers(theta_)[a * kWidth + lane] = p_.means[row * size + a];
    counts_[lane] = end - begin;
    weights_[lane] = p_.weights[row];
  }

  void gather_spreads(Index begin, Index end, int lane) {
    const Index vectors = std::ssize(spread_sum_);
    std::ranges::fill(spread_sum_, V{});
    for (Index first = begin; first < end; first += 16) {
      Index k = 0;
      const auto add = [&](auto count) FF_INLINE_LAMBDA {
        for (; k + count <= vectors; k += count) {
          V totals[count()] = {};
          for (Index e = first; e < std::min(first + 16, end); ++e) {
            const double* source = p_.spreads + rows_.columns[e] * p_.spread_stride + k * kWidth;
            unroll<count>([&](auto c)
                              FF_INLINE_LAMBDA { totals[c] += load<double>(source + c * kWidth); });
          }
          unroll<count>([&](auto c) FF_INLINE_LAMBDA { spread_sum_[k + c] += totals[c]; });
        }
      };
      add(std::integral_constant<int, 4>());
      add(std::integral_constant<int, 1>());
    }
    for (Index e = 0; e < entries_; ++e)
      numbers(spread_)[e * kWidth + lane] = numbers(spread_sum_)[e];
  }

  void solve(Index first, int lanes) {
    const Index size = size_, own = triangle(size);
    // Where the data leave a direction open, the prior has to stand clear of their rounding.
    const V observations = counts_ * (rows_.complex ? 2.0 : 1.0);
    const V noise = max(p_.noise / weights_, observations < double(size) ? broadcast(1e-11) : V{});
    for (Index e = 0; e < own; ++e)
      system_[e] = data_[e] + spread_[e] + noise * p_.prior_precision[e];
    // Solving for the change keeps the rounding of the inverse out of the answer.
    multiply(system_.data(), theta_.data(), size, right_.data());
    for (Index a = 0; a < size; ++a)
      right_[a] -= data_[own + a] + spread_[own + a] + noise * p_.prior_pull[a];
    sweep_pivots(system_.data(), size, scratch_.data());
    multiply(system_.data(), right_.data(), size, step_.data());
    for (Index a = 0; a < size; ++a) theta_[a] += step_[a];

    V scores[kScores];
    scores[kChange] = -inner(step_.data(), right_.data(), size);
    theta_[size] = broadcast(-1.0);
    multiply(data_.data(), theta_.data(), size + 1, scratch_.data());
    scores[kSquaredError] = max(inner(theta_.data(), scratch_.data(), size + 1), V{});
    multiply(spread_.data(), theta_.data(), size + 1, scratch_.data());
    V prior_share{};
    for (Index a = 0, e = 0; a < size; ++a) {
      for (Index b = 0; b <= a; ++b, ++e) {
        system_[e] *= -noise;
        prior_share += system_[e] * ((a == b ? 1 : 2) * p_.prior_precision[e]);
      }
    }
    // tr(cov (data + spread)) = noise (size - tr(cov precision)).
    const V own_variance = p_.noise / weights_ * max(double(size) - prior_share, V{});
    scores[kVariance] = max(inner(theta_.data(), scratch_.data(), size + 1), V{}) + own_variance;

    for (int lane = 0; lane < lanes; ++lane) {
      const Index row = first + lane;
      for (Index a = 0; a < size; ++a)
        p_.means[row * size + a] = numbers(theta_)[a * kWidth + lane];
      for (Index e = 0; e < own; ++e)
        p_.covariances[row * own + e] = numbers(system_)[e * kWidth + lane];
      for (int k = 0; k < kScores; ++k) p_.scores[row * kScores + k] = scores[k][lane];
    }
  }

  const SparseRows rows_;
  const Regression p_;
  const Index size_, entries_, blocks_;
  std::vector<V> chunk_, gram_, spread_sum_;
  std::vector<V> data_, spread_, system_, theta_, right_, step_, scratch_;  // a row in each lane
  V counts_{}, weights_ = broadcast(1.0);
};

template <class S>
void regress(const SparseRows& rows, const Regression& problem) {
  Solver<S>(rows, problem).run();
}

}  // namespace

void add_regression_kernels(Kernels& table) {
  table.regress[kFloat32] = regress<float>;
  table.regress[kFloat64] = regress<double>;
}

}  // namespace ff
