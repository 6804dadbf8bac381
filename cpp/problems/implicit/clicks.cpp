#include "problems/implicit/clicks.hpp"

#include <cmath>
#include <stdexcept>

#include "runtime/format.hpp"

namespace ff {

ClickLines::ClickLines(const Lines& source, Index other_count) : counts_(source.entries()) {
  lines.count = source.count;
  lines.storage = kFloat32;
  lines.starts = Buffer<std::int64_t>(source.count + 1, 0);
  lines.others = Buffer<std::int32_t>(source.entries());
  std::vector<Index> last_place(other_count, -1);
  Index size = 0;
  with_storage(source.storage, [&]<class S>(S) {
    const S* values = reinterpret_cast<const S*>(source.values.data());
    for (Index line = 0; line < source.count; ++line) {
      for (Index e = source.starts[line]; e < source.starts[line + 1]; ++e) {
        const double count = values[e];
        if (count < 0) {
          throw std::invalid_argument(format(
              "the clicks hold %g; expected counts of 0 or more. For ratings that may be negative, "
              "use matrix_completion",
              count));
        }
        if (count == 0) continue;
        Index& place = last_place[source.others[e]];
        if (place < lines.starts[line]) {
          place = size++;
          lines.others[place] = source.others[e];
          counts_[place] = 0;
        }
        counts_[place] += count;
      }
      lines.starts[line + 1] = size;
      if (line % 1024 == 0) checkpoint();
    }
  });
  for (Index e = 0; e < size; ++e) {
    smallest_ = std::min(smallest_, counts_[e]);
    largest_ = std::max(largest_, counts_[e]);
  }
  if (std::isinf(largest_)) {
    throw std::invalid_argument("repeated clicks add up to an infinity; expected finite counts");
  }
  lines.values = Buffer<char>(size * sizeof(float));
}

void ClickLines::weigh(double unit, double exponent) {
  constexpr double kWeakest =
      1e-20;  // far from subnormal numbers, and not the 0 that hides a click
  const auto strength = [&](double count) {
    return float(std::max(kWeakest, std::pow(count / unit, exponent)));
  };
  // Most counts are small whole numbers, and a power costs as much as a step of the solver.
  constexpr int kTabulated = 256;
  float table[kTabulated];
  for (int count = 0; count < kTabulated; ++count) table[count] = strength(count);
  parallel_ranges(lines.entries(), kVectorGrain, [&](Range range) {
    for (Index e = range.begin; e < range.end; ++e) {
      const double count = counts_[e];
      const bool is_tabulated = count < kTabulated && count == int(count);
      strengths()[e] = is_tabulated ? table[int(count)] : strength(count);
    }
    checkpoint();
  });
}

double ClickLines::mean_strength() const {
  return widened(Eigen::VectorXf::Map(strengths(), lines.entries())).mean();
}

}  // namespace ff
