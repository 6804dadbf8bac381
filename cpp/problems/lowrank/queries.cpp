#include "problems/lowrank/queries.hpp"

#include <stdexcept>

#include "kernels/table.hpp"
#include "linalg/algebra.hpp"
#include "optimize/monitor.hpp"
#include "runtime/team.hpp"

namespace ff {

template <class T>
void sampled_product(const T* u, Index rows, const T* v, Index cols, Index width, bool complex,
                     const Index* i, const Index* j, Index count, T* out) {
  constexpr Index kStrip = 1 << 13;
  parallel_ranges(count, kStrip, [&](Range range) {
    for (Index first = range.begin; first < range.end; first += kStrip) {
      const Index size = std::min(kStrip, range.end - first);
      const Index k = first + kernels().in<T>().sampled_product({u, width, rows}, {v, width, cols},
                                                                complex, i + first, j + first, size,
                                                                out + first * (complex ? 2 : 1));
      if (k < first + size) {
        throw std::out_of_range(
            format("rows and cols hold (%td, %td); expected positions from (0, 0) to (%td, %td)",
                   i[k], j[k], rows - 1, cols - 1));
      }
      checkpoint();
    }
  });
}

template void sampled_product(const float*, Index, const float*, Index, Index, bool, const Index*,
                              const Index*, Index, float*);
template void sampled_product(const double*, Index, const double*, Index, Index, bool, const Index*,
                              const Index*, Index, double*);

void top_columns(const Matrix& right, const Matrix& queries, const Index* rows, const Seen& seen,
                 Index k, Index* columns, double* values) {
  const Index block = std::clamp<Index>((1 << 16) / right.rows(), 4, 64);
  parallel_ranges(queries.cols(), ceil_div(kVectorGrain, right.rows()), [&](Range range) {
    std::vector<std::pair<double, Index>> best;  // a heap of negated values, the worst on top
    for (Index first = range.begin; first < range.end; first += block) {
      Matrix scores = Algebra<double>::times(
          right, queries.middleCols(first, std::min(block, range.end - first)));
      for (Index q = first; q < first + scores.cols(); ++q) {
        double* score = scores.col(q - first).data();
        if (rows[q] >= 0) {
          for (Index e = seen.starts[rows[q]]; e < seen.starts[rows[q] + 1]; ++e)
            score[seen.columns[e]] = -INFINITY;
        }
        best.assign(k, {INFINITY, -1});
        for (Index j = 0; j < right.rows(); ++j) {
          if (!(-score[j] < best.front().first)) continue;
          std::ranges::pop_heap(best);
          best.back() = {-score[j], j};
          std::ranges::push_heap(best);
        }
        std::ranges::sort_heap(best);
        for (Index place = 0; place < k; ++place) {
          values[q * k + place] = -best[place].first;
          columns[q * k + place] = best[place].second;
        }
      }
      checkpoint();
    }
  });
}

}  // namespace ff
