#include "data/samples.hpp"

#include <cmath>
#include <stdexcept>
#include <string>
#include <utility>

#include "data/for_each_entry.hpp"

namespace ff {
namespace {

constexpr Index kWriteAhead = 8;  // entries

// A counting sort by rows and one by columns. `visit(body)` calls body(row, col, value) for all.
template <class S, int Parts, class Visit>
Samples sort_entries(Index rows, Index cols, const Visit& visit) {
  using Stored = std::conditional_t<std::is_same_v<S, float>, float, double>;
  Samples samples;
  parallel_for(2, [&](Index by_columns) {
    Lines& lines = by_columns ? samples.cols : samples.rows;
    lines.count = by_columns ? cols : rows;
    lines.storage = sizeof(Stored) == 4 ? kFloat32 : kFloat64;
    lines.complex = Parts == 2;
    lines.starts = Buffer<std::int64_t>(lines.count + 2, 0);
    std::int64_t* next = lines.starts.data() + 1;  // after the second visit, each line's end
    visit([&](Index row, Index col, const S*) { ++next[(by_columns ? col : row) + 1]; });
    for (Index line = 0; line < lines.count; ++line) next[line + 1] += next[line];
    lines.others = Buffer<std::int32_t>(next[lines.count]);
    lines.values = Buffer<char>(next[lines.count] * Parts * sizeof(Stored));
    std::int32_t* others = lines.others.data();
    Stored* values = reinterpret_cast<Stored*>(lines.values.data());
    visit([&](Index row, Index col, const S* value) {
      const Index e = next[by_columns ? col : row]++;
      // Each line is a stream of writes, and there are too many for the processor to follow.
      __builtin_prefetch(others + e + kWriteAhead, 1, 1);
      __builtin_prefetch(values + (e + kWriteAhead) * Parts, 1, 1);
      others[e] = by_columns ? row : col;
      for (int part = 0; part < Parts; ++part) values[e * Parts + part] = value[part];
    });
  });
  return samples;
}

template <class S, int Parts, class I>
Samples from_triplets(const Triplets& source) {
  return sort_entries<S, Parts>(source.rows, source.cols, [&](const auto& body) {
    for_each_entry<S, Parts, I>(source, body);
  });
}

template <class S, int Parts>
Samples from_matrix(const MatrixView& m, const MatrixView* observed) {
  return sort_entries<S, Parts>(
      m.rows, m.cols, [&](const auto& body) { for_each_entry<S, Parts>(m, observed, body); });
}

void refuse_repeats(const Samples& samples) {
  parallel_ranges(
      samples.rows.count, 1 + samples.rows.count * kVectorGrain / (1 + samples.rows.entries()),
      [&](Range range) {
        std::vector<std::int32_t> last_row(samples.cols.count, -1);
        for (Index row = range.begin; row < range.end; ++row) {
          for (Index e = samples.rows.starts[row]; e < samples.rows.starts[row + 1]; ++e) {
            if (std::exchange(last_row[samples.rows.others[e]], row) != row) continue;
            throw std::invalid_argument(
                "M stores entry " + place(row, samples.rows.others[e]) +
                " twice, which SciPy would add up; call sum_duplicates() if that is meant, or pass "
                "factorflow.Entries for repeated measurements");
          }
        }
      });
}

template <class S, int Parts>
Samples from_any_triplets(const Triplets& t) {
  return t.wide_indices ? from_triplets<S, Parts, std::int64_t>(t)
                        : from_triplets<S, Parts, std::int32_t>(t);
}

}  // namespace

void in_parallel(const SparseRows& rows, double entry_cost, double row_cost,
                 const std::function<void(Range)>& body) {
  const Index count = rows.rows;
  constexpr double kLeastCost = 5e4, kMostCost = 2e7;  // in cycles
  const auto cost_before = [&](Index line) {
    return rows.starts[line] * entry_cost + line * row_cost;
  };
  const double total = cost_before(count);
  const Index tasks = std::max<Index>(task_count(total, kLeastCost), total / kMostCost);
  const auto boundary = [&](Index task) {
    Index low = 0, high = count;
    while (low < high && task < tasks) {
      const Index middle = (low + high) / 2;
      if (cost_before(middle) < total * task / tasks)
        low = middle + 1;
      else
        high = middle;
    }
    return high;
  };
  parallel_for(tasks, [&](Index task) {
    if (const Range range{boundary(task), boundary(task + 1)}; range.size() > 0) body(range);
    checkpoint();
  });
}

void Samples::rescale(const Vector& factor, const Matrix& shift) {
  rows.for_each_value([&](Index, Index col, Index part, auto& value) {
    value = value * factor[col] - shift(part, col);
  });
  cols.for_each_value([&](Index col, Index, Index part, auto& value) {
    value = value * factor[col] - shift(part, col);
  });
}

Vector Lines::counts() const {
  return Vector::NullaryExpr(count, [&](Index line) { return double(entries_of(line)); });
}

void Samples::remove(const std::function<bool(Index, Index, double)>& is_unwanted) {
  for (Lines* lines : {&rows, &cols}) {
    const auto compact = [&](auto* values) {
      const Index parts = lines->parts();
      Index kept = 0;
      for (Index line = 0, e = 0; line < lines->count; ++line) {
        for (; e < lines->starts[line + 1]; ++e) {
          const Index other = lines->others[e];
          const bool by_row = lines == &rows;
          if (is_unwanted(by_row ? line : other, by_row ? other : line, values[e * parts]))
            continue;
          lines->others[kept] = other;
          for (Index k = 0; k < parts; ++k) values[kept * parts + k] = values[e * parts + k];
          ++kept;
        }
        lines->starts[line + 1] = kept;
        if (line % 256 == 0) checkpoint();
      }
    };
    if (lines->storage == kFloat32) {
      compact(reinterpret_cast<float*>(lines->values.data()));
    } else {
      compact(reinterpret_cast<double*>(lines->values.data()));
    }
  }
}

Samples Samples::copy() const {
  const auto copy_of = [](const Lines& l) {
    return Lines{l.count, l.storage, l.complex, l.starts.copy(), l.others.copy(), l.values.copy()};
  };
  return {copy_of(rows), copy_of(cols)};
}

Samples collect_samples(const Triplets& t) {
  Samples samples =
      t.storage == kFloat32
          ? (t.complex ? from_any_triplets<float, 2>(t) : from_any_triplets<float, 1>(t))
          : (t.complex ? from_any_triplets<double, 2>(t) : from_any_triplets<double, 1>(t));
  if (!t.may_repeat) refuse_repeats(samples);
  return samples;
}

Samples collect_samples(const MatrixView& matrix, const MatrixView* observed) {
  return with_storage(matrix.storage, [&]<class S>(S) {
    if constexpr (std::is_floating_point_v<S>) {
      if (matrix.complex) return from_matrix<S, 2>(matrix, observed);
    }
    return from_matrix<S, 1>(matrix, observed);
  });
}

}  // namespace ff
