// The regressions of alternating least squares. Each row's Gram matrix is built in register tiles;
// then as many rows as there are lanes are solved at once.
#include "kernels/regression.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "kernels/simd.hpp"
#include "kernels/single_gram.hpp"

namespace ff {
namespace {

using namespace simd;
using V = Vec<double>;
constexpr int kWidth = kLanes<double>;
constexpr Index kChunk = 128, kLead = 128;
// Sums of so many terms in single precision are still good to about six digits.
constexpr Index kSingleChunk = 256;
constexpr Index kSingleLead = 32;

// Some of a row's observations, and where the features are of those that follow.
struct Chunk {
  const double* const* features;
  const double* const* upcoming;
  const double* targets;  // kChunk for each part
  Index count;
};

// Adds R rows of the Gram matrix, from row `first` on, at the B vectors from `block` on. In the
// `Last` rows of all, the targets stand in for the features' own entries. With `Corner` the tile
// also covers the square on the diagonal at `block`. Loads are the limit, so that square is taken
// as products with rotations of one vector, of which half cover it; they go into its first rows.
template <int R, int B, int Last, bool Corner>
void gram_tile(const Chunk& shared, Index stride, Index first, Index block, bool fresh,
               double* gram) {
  constexpr int kTurns = Corner ? kWidth / 2 + 1 : 0;
  const Chunk chunk = shared;
  V totals[R * B + kTurns] = {};
  for (Index k = 0; k < chunk.count; ++k) {
    const double* f = chunk.features[k];
    if constexpr (Corner) __builtin_prefetch(chunk.upcoming[k] + block * kWidth);
    if constexpr (Last > 0) __builtin_prefetch(chunk.upcoming[k] + first);
    V blocks[B];
    unroll<B>([&](auto b) FF_INLINE_LAMBDA { blocks[b] = load<double>(f + (block + b) * kWidth); });
    unroll<R * B>([&](auto e) FF_INLINE_LAMBDA {
      totals[e] +=
          (e / B + Last >= R ? chunk.targets[(e / B + Last - R) * kChunk + k] : f[first + e / B]) *
          blocks[e % B];
    });
    unroll<kTurns>([&](auto t) FF_INLINE_LAMBDA {
      totals[R * B + t] += blocks[0] * shuffle<rotated<t, kWidth>>(blocks[0], blocks[0]);
    });
  }
  unroll<R * B + kTurns>([&](auto e) FF_INLINE_LAMBDA {
    double* target = e < R * B ? gram + (first + e / B) * stride + (block + e % B) * kWidth
                               : gram + (block * kWidth + e - R * B) * stride + block * kWidth;
    store(target, fresh ? totals[e] : totals[e] + load<double>(target));
  });
}

using Tile = void (*)(const Chunk&, Index, Index, Index, bool, double*);

// By the number of rows, in steps of `Parts`.
template <int Parts>
constexpr auto kLastTiles = []<int... I>(std::integer_sequence<int, I...>) {
  return std::array<std::array<Tile, 3>, sizeof...(I)>{std::array{
      gram_tile<(I + 1) * Parts, 1, Parts, false>, gram_tile<(I + 1) * Parts, 2, Parts, false>,
      gram_tile<(I + 1) * Parts, 2, Parts, true>}...};
}(std::make_integer_sequence<int, kWidth / Parts>());

// The tiles that cover a Gram matrix of one size, and where each packed entry ends up.
class GramPlan {
 public:
  GramPlan(Index size, bool complex) : stride(round_up(size, kWidth)) {
    const Index last = (size - 1) / kWidth;
    for (Index group = 0; group < last; ++group) {
      if (group + 1 < last) steps_.push_back({gram_tile<0, 1, 0, true>, 0, group});
      for (Index block = 0; block < group; block += 2) {
        steps_.push_back(
            {block + 1 < group ? gram_tile<kWidth, 2, 0, false> : gram_tile<kWidth, 1, 0, false>,
             group * kWidth, block});
      }
    }
    const auto& tiles =
        complex ? kLastTiles<2>[(size - 1) % kWidth / 2] : kLastTiles<1>[(size - 1) % kWidth];
    steps_.push_back({tiles[last > 0 ? 2 : 0], last * kWidth, std::max<Index>(last - 1, 0)});
    for (Index block = 0; block + 1 < last; block += 2)
      steps_.push_back({tiles[block + 2 < last], last * kWidth, block});

    for (Index a = 0; a < size; ++a) {
      for (Index b = 0; b <= a; ++b) {
        const Index corner = a / kWidth * kWidth, turn = a - b;
        places.push_back(b < corner || corner == last * kWidth ? a * stride + b
                         : turn <= kWidth / 2                  ? (corner + turn) * stride + b
                                              : (corner + kWidth - turn) * stride + a);
      }
    }
  }

  void add(const Chunk& chunk, bool fresh, double* gram) const {
    for (const Step& step : steps_) step.tile(chunk, stride, step.first, step.block, fresh, gram);
  }

  const Index stride;
  std::vector<Index> places;

 private:
  struct Step {
    Tile tile;
    Index first, block;
  };
  std::vector<Step> steps_;
};

// A product of many positive numbers, with the binary exponent held apart so that it cannot
// overflow.
class LongProduct {
 public:
  void multiply(V factor) {
    using Word = Vec<std::int64_t, kWidth>;
    const Word bits = Word(mantissa_ * factor);
    const Word exponent = (bits >> 52) - 1023;
    mantissa_ = V(bits - exponent * (std::int64_t(1) << 52));
    exponent_ += exponent;
  }
  double log(int lane) const {
    return std::log(mantissa_[lane]) + std::numbers::ln2 * exponent_[lane];
  }

 private:
  V mantissa_ = broadcast(1.0);
  Vec<std::int64_t, kWidth> exponent_{};
};

// A pivot below this share of its diagonal entry is mostly rounding.
constexpr double kLeastPivot = 1e-13;

struct Pivots {
  LongProduct determinant;
  V least_share = broadcast(1.0);  // of a pivot in its diagonal entry
};

// Replaces a packed positive definite matrix by minus its inverse, one pivot at a time: the sweep
// operator (Goodnight, The American Statistician 33, 1979).
Pivots sweep_pivots(V* a, Index size, V* column) {
  Pivots pivots;
  V* diagonal = column + size;
  for (Index k = 0; k < size; ++k) diagonal[k] = a[packed(k, k)] + 1e-200;
  for (Index k = 0; k < size; ++k) {
    for (Index i = 0; i < size; ++i) column[i] = a[packed(i, k)];
    const V pivot = max(column[k], kLeastPivot * diagonal[k]);
    pivots.determinant.multiply(pivot);
    pivots.least_share = min(pivots.least_share, column[k] / diagonal[k]);
    const V inverse = 1 / pivot;
    V* row = a;
    for (Index i = 0; i < size; row += ++i) {
      const V factor = column[i] * inverse;
      for (Index j = 0; j <= i; ++j) row[j] -= factor * column[j];
    }
    for (Index i = 0; i < size; ++i) a[packed(i, k)] = column[i] * inverse;
    a[packed(k, k)] = -inverse;
  }
  return pivots;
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
        plan_(size_ + 1 + rows.complex, rows.complex),
        gram_((size_ + 2) * plan_.stride / kWidth),
        data_(plan_.places.size()),
        spread_(round_up(entries_, kLanes<float>)),
        system_(entries_),
        theta_(size_ + 1),
        precision_(triangle(size_)),
        pull_(size_),
        right_(size_ + 1),
        step_(size_ + 1),
        scratch_(2 * size_ + 1) {}

  void run() {
    for (Index e = 0; e < triangle(size_); ++e) precision_[e] = broadcast(p_.prior_precision[e]);
    for (Index a = 0; a < size_; ++a) pull_[a] = broadcast(p_.prior_pull[a]);
    for (Index first = 0; first < rows_.rows; first += kWidth) {
      const int lanes = std::min<Index>(kWidth, rows_.rows - first);
      if (p_.single_features) std::ranges::fill(data_, V{});
      for (int lane = 0; lane < lanes; ++lane) {
        if (p_.single_features) {
          gather_in_single(first + lane, lane);
        } else {
          gather(first + lane, lane);
        }
        read_row(first + lane, lane);
      }
      if (rows_.complex) add_imaginary_parts();
      if (p_.class_counts) {
        gather_class_spreads(first, lanes);
      } else if (p_.spreads && p_.spread_stride) {
        if (p_.spread_storage == kFloat32) {
          gather_spreads<float>(first, lanes);
        } else {
          gather_spreads<double>(first, lanes);
        }
      }
      if (p_.spreads && p_.spread_stride == 0) {
        for (Index e = 0; e < entries_; ++e)
          spread_[e] = counts_ * static_cast<const double*>(p_.spreads)[e];
      }
      solve(first, lanes);
    }
  }

 private:
  static double* numbers(std::vector<V>& vectors) {
    return reinterpret_cast<double*>(vectors.data());
  }

  // Sets the pointers and targets of `count` entries, and the pointers of a few more.
  template <int Parts>
  void locate(Index first, Index count) {
    const S* values = static_cast<const S*>(rows_.values) + first * Parts;
    const std::int32_t* columns = rows_.columns + first;
    const double* table = p_.features;
    const Index size = size_, stride = p_.feature_stride,
                known = std::min<Index>(count + kLead, rows_.starts[rows_.rows] - first);
    for (Index k = 0; k < count; k += 8 / Parts) {
      __builtin_prefetch(values + (k + 4 * kChunk) * Parts, 0, 2);
      __builtin_prefetch(columns + k + 4 * kChunk, 0, 2);
    }
#pragma omp simd
    for (Index k = 0; k < known; ++k) features_[k] = table + Index(columns[k]) * Parts * stride;
    std::fill(features_ + known, features_ + count + kLead, table);
    for (Index k = 0; k < count; ++k) {
      for (int part = 0; part < Parts; ++part) {
        const double* f = features_[k] + part * stride;
        targets_[part * kChunk + k] = values[k * Parts + part] * f[size + 1] + f[size];
      }
    }
  }

  // The same for a tensor, whose features are formed a chunk at a time.
  void locate_products(Index first, Index count) {
    OuterProducts chunk = *p_.products;
    chunk.slices += first * chunk.axes;
    chunk.count = count;
    const Index stride = std::max(plan_.stride, chunk.width);
    products_.resize(kChunk * stride / kWidth);
    kernels().outer_features(chunk, p_.own_axis, stride, numbers(products_));
    for (Index k = 0; k < count; ++k) {
      features_[k] = features_[kLead + k] = numbers(products_) + k * stride;
      targets_[k] = static_cast<const S*>(rows_.values)[first + k];
    }
  }

  // The regressors of an entry's imaginary part are i times those of its real part. So only the
  // latter are summed, against both targets, and the rest follows by symmetry.
  void add_imaginary_parts() {
    const Index size = size_;
    for (Index a = 0; a <= size; a += 2) {
      V *even = &data_[triangle(a)], *odd = &data_[triangle(a + 1)];
      for (Index b = 0; b < a; b += 2) {
        const V sign = broadcast(a < size ? 1.0 : -1.0);
        const V same = even[b] + sign * odd[b + 1], crossed = even[b + 1] - sign * odd[b];
        even[b] = odd[b + 1] = same;
        even[b + 1] = crossed;
        odd[b] = -crossed;
      }
      if (a == size) break;
      even[a] = odd[a + 1] = even[a] + odd[a + 1];
      odd[a] = V{};
    }
  }

  void gather(Index row, int lane) {
    const Index begin = rows_.starts[row], end = rows_.starts[row + 1];
    V squares{};
    Index first = begin;
    do {
      const Index count = std::min(kChunk, end - first);
      if (p_.products) {
        locate_products(first, count);
      } else if (rows_.complex) {
        locate<2>(first, count);
      } else {
        locate<1>(first, count);
      }
      plan_.add({features_, features_ + kLead, targets_, count}, first == begin, numbers(gram_));
      for (int part = 0; part <= rows_.complex; ++part) {
        for_each_vector<double>(count, [&](Index k, auto lanes) FF_INLINE_LAMBDA {
          const V t = load<double>(targets_ + part * kChunk + k, lanes);
          squares += t * t;
        });
      }
      first += count;
    } while (first < end);
    numbers(gram_)[plan_.places[entries_ - 1]] = sum(squares);
    for (Index e = 0; e < std::ssize(data_); ++e)
      numbers(data_)[e * kWidth + lane] = numbers(gram_)[plan_.places[e]];
  }

  void gather_in_single(Index row, int lane) {
    const Index end = rows_.starts[row + 1];
    for (Index first = rows_.starts[row]; first < end; first += kSingleChunk) {
      const Index count = std::min(kSingleChunk, end - first);
      const S* given = static_cast<const S*>(rows_.values) + first;
      const std::int32_t* columns = rows_.columns + first;
      float values[kSingleChunk];
      for_each_vector<double>(count, [&](Index k, auto lanes) FF_INLINE_LAMBDA {
        __builtin_prefetch(columns + k + 2 * kSingleChunk, 0, 2);
        store(values + k, load<double>(given + k, lanes));
      });
      const Index lead = std::min<Index>(kSingleLead, rows_.starts[rows_.rows] - first - count);
      kSingleGrams[size_ - 1]({p_.single_features, columns, columns + lead, values, count,
                               reinterpret_cast<const double*>(given + 2 * kSingleChunk)},
                              kWidth, numbers(data_) + lane);
    }
  }

  void read_row(Index row, int lane) {
    const Index size = size_;
    for (Index a = 0; a < size; ++a) numbers(theta_)[a * kWidth + lane] = p_.means[row * size + a];
    for (Index a = 0; p_.pull_stride && a < size; ++a) {
      numbers(pull_)[a * kWidth + lane] = p_.prior_pull[row * p_.pull_stride + a];
    }
    if (p_.precision_choices) {
      const double* chosen = p_.prior_precision + p_.precision_choices[row] * triangle(size);
      for (Index e = 0; e < triangle(size); ++e) numbers(precision_)[e * kWidth + lane] = chosen[e];
    }
    counts_[lane] = rows_.starts[row + 1] - rows_.starts[row];
    weights_[lane] = p_.weights[row];
  }

  void gather_class_spreads(Index first, int lanes) {
    V counts[kSpreadClasses] = {};
    for (int lane = 0; lane < lanes; ++lane) {
      for (Index c = 0; c < kSpreadClasses; ++c)
        counts[c][lane] = p_.class_counts[(first + lane) * kSpreadClasses + c];
    }
    const double* spreads = static_cast<const double*>(p_.spreads);
    for (Index e = 0; e < entries_; ++e) {
      V total{};
      unroll<kSpreadClasses>(
          [&](auto c) FF_INLINE_LAMBDA { total += counts[c] * spreads[c * p_.spread_stride + e]; });
      spread_[e] = total;
    }
  }

  // A slice of the columns' spreads at a time, which the rows then find in the cache.
  template <class T>
  void gather_spreads(Index first, int lanes) {
    constexpr int kEach = kLanes<T>;
    const Index vectors = ceil_div(entries_, kEach), stride = p_.spread_stride;
    const std::int32_t* columns = rows_.columns;
    Index k = 0;
    const auto add = [&](auto count) FF_INLINE_LAMBDA {
      for (; k + count <= vectors; k += count) {
        for (int lane = 0; lane < lanes; ++lane) {
          Vec<T> totals[count()] = {};
          for (Index e = rows_.starts[first + lane], end = rows_.starts[first + lane + 1]; e < end;
               ++e) {
            const T* source = static_cast<const T*>(p_.spreads) + columns[e] * stride + k * kEach;
            unroll<count>([&](auto c)
                              FF_INLINE_LAMBDA { totals[c] += load<T>(source + c * kEach); });
          }
          unroll<count * kEach>([&](auto e) FF_INLINE_LAMBDA {
            numbers(spread_)[(k * kEach + e) * kWidth + lane] = totals[e / kEach][e % kEach];
          });
        }
      }
    };
    add(std::integral_constant<int, 8>());
    add(std::integral_constant<int, 3>());
    add(std::integral_constant<int, 2>());
    add(std::integral_constant<int, 1>());
  }

  // Leaves the gradient in `right_`, and minus the inverse of the normal matrix in `system_`.
  // Solving for the change keeps the rounding of the inverse out of the answer.
  Pivots invert(V ridge) {
    const Index own = triangle(size_);
    for (Index e = 0; e < own; ++e) {
      system_[e] = data_[e] + spread_[e] + ridge * precision_[e];
    }
    multiply(system_.data(), theta_.data(), size_, right_.data());
    for (Index a = 0; a < size_; ++a) {
      right_[a] -= data_[own + a] + spread_[own + a] + ridge * pull_[a];
    }
    return sweep_pivots(system_.data(), size_, scratch_.data());
  }

  // Where the data leave a direction open, the prior has to stand clear of their rounding. This
  // ridge does so by five digits, and moves the fitted values by less than the default tolerance.
  V least_ridge() const {
    V explained{};  // by the unknowns, within their prior; far below 1 beside large offsets
    for (Index a = 0; a < size_; ++a) {
      explained += data_[packed(a, a)] / precision_[packed(a, a)];
    }
    return min(1e-9 * explained, broadcast(1e-11));
  }

  void solve(Index first, int lanes) {
    const Index size = size_;
    const V noise = p_.noise / weights_;
    const V floor = max(noise, least_ridge());
    const V observations = counts_ * (rows_.complex ? 2.0 : 1.0);
    V ridge = observations < double(size) ? floor : noise;
    Pivots pivots = invert(ridge);
    // Entries that depend on each other leave directions open, just as too few entries do.
    if (const V needed = pivots.least_share < 10 * kLeastPivot ? floor : ridge;
        largest(needed - ridge) > 0) {
      ridge = needed;
      pivots = invert(ridge);
    }
    multiply(system_.data(), right_.data(), size, step_.data());
    for (Index a = 0; a < size; ++a) theta_[a] += p_.relaxation * step_[a];

    V scores[kScores];
    scores[kRidge] = ridge;
    scores[kChange] = -inner(step_.data(), right_.data(), size);
    theta_[size] = broadcast(-1.0);
    multiply(data_.data(), theta_.data(), size + 1, scratch_.data());
    scores[kSquaredError] = max(inner(theta_.data(), scratch_.data(), size + 1), V{});
    multiply(spread_.data(), theta_.data(), size + 1, scratch_.data());
    V open{};  // the number of unknowns that are left to the prior
    for (Index a = 0, e = 0; a < size; ++a) {
      for (Index b = 0; b <= a; ++b, ++e) {
        system_[e] *= -ridge;
        open += system_[e] * ((a == b ? 1 : 2) * precision_[e]);
      }
    }
    // tr(cov (data + spread)) = noise (size - tr(cov precision)).
    const V determined = max(double(size) - open, V{});
    scores[kVariance] = max(inner(theta_.data(), scratch_.data(), size + 1), V{});
    scores[kVariance] += noise * determined;
    for (int lane = 0; lane < lanes; ++lane) {
      double volume = size * std::log(ridge[lane]) - pivots.determinant.log(lane);
      if (ridge[lane] > noise[lane])
        volume -= determined[lane] * std::log(ridge[lane] / noise[lane]);
      scores[kLogVolume][lane] = volume;
    }

    write(theta_.data(), size, first, lanes, p_.means);
    write(scores, kScores, first, lanes, p_.scores);
    if (p_.covariances) write(system_.data(), triangle(size), first, lanes, p_.covariances);
    if (p_.gradients) write(right_.data(), size, first, lanes, p_.gradients);
  }

  // From a row in each lane to `count` adjacent numbers for each row.
  static void write(const V* source, Index count, Index first, int lanes, double* out) {
    for (int lane = 0; lane < lanes; ++lane) {
      for (Index k = 0; k < count; ++k) out[(first + lane) * count + k] = source[k][lane];
    }
  }

  const SparseRows rows_;
  const Regression p_;
  const Index size_, entries_;
  const GramPlan plan_;
  const double* features_[kChunk + kLead];
  double targets_[2 * kChunk];
  std::vector<V> products_;
  std::vector<V> gram_;
  std::vector<V> data_, spread_, system_, theta_, precision_, pull_, right_, step_,
      scratch_;  // a row in each lane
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
