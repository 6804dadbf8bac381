#include "problems/bounds/bounds.hpp"

#include <algorithm>
#include <tuple>

#include "data/for_each_entry.hpp"

namespace ff {
namespace {

// If the next value beyond an end were even half as likely as the end itself, this many ties with
// none beyond would have a probability of 3e-4. As many values of one sign are rarer still for a
// quantity that is centred on zero.
constexpr Index kLeastWitnesses = 20;

// Of n e^2 / s^2. The harm of a false bound is then under 7% of the fit's squared error.
constexpr double kLeastSafety = 5;

// Calls body(row, col, value).
template <class Body>
void for_each_kept(const KeptEntries& data, const Body& body) {
  const std::int64_t* starts = data.aside_starts;
  const std::int32_t* columns = data.aside_columns;
  const auto visit = [&](Index row, Index col, const auto* value) {
    if (starts && std::binary_search(columns + starts[row], columns + starts[row + 1], col)) return;
    body(row, col, double(*value));
  };
  const auto visit_triplets = [&]<class S>(S) {
    if (data.triplets.wide_indices) return for_each_entry<S, 1, std::int64_t>(data.triplets, visit);
    for_each_entry<S, 1, std::int32_t>(data.triplets, visit);
  };
  if (data.matrix) {
    with_storage(data.matrix->storage,
                 [&]<class S>(S) { for_each_entry<S, 1>(*data.matrix, data.observed, visit); });
  } else if (data.triplets.storage == kFloat32) {
    visit_triplets(float());
  } else {
    visit_triplets(double());
  }
}

// The greatest of some values, and how many equal it.
struct End {
  double value = -INFINITY;
  Index ties = 0;

  void add(double other, Index count) {
    if (other < value) return;
    ties = other == value ? ties + count : count;
    value = other;
  }
};

// Of the values in a column, or in the whole matrix.
struct ValueSummary {
  Index count = 0;
  End lowest, highest;  // the first is of their negatives
  // Moments about the first value and in units of the noise, so that any scale and mean will do.
  double origin = 0, sum = 0, squares = 0;

  void add(double value, double inverse_noise) {
    if (count++ == 0) origin = value;
    const double deviation = (value - origin) * inverse_noise;
    sum += deviation;
    squares += deviation * deviation;
    lowest.add(-value, 1);
    highest.add(value, 1);
  }

  // n e^2 / s^2, with the noise for e; 0 if there is no spread or no noise to go by.
  double safety() const {
    const double variance = count ? squares / count - square(sum / count) : 0;
    return variance > 0 ? count / std::max(variance, 1.0) : 0;
  }
};

std::pair<double, double> evident_range(const ValueSummary& summary, double safety) {
  const double least = -summary.lowest.value;
  const double most = summary.highest.value;
  // Each tie is another value that could have passed the end, and did not.
  const auto piles_up = [&](const End& end) {
    return least < most && end.ties >= kLeastWitnesses && safety * end.ties >= kLeastSafety;
  };
  double low = -INFINITY;
  if (least >= 0 && summary.count >= kLeastWitnesses && safety >= kLeastSafety) low = 0;
  if (piles_up(summary.lowest)) low = least;
  return {low, piles_up(summary.highest) ? most : INFINITY};
}

// Whether the factors could follow any data. A small noise then says nothing of the error, which is
// taken to be as large as the spread.
bool is_saturated(Index rows, Index cols, const FitSummary& fit) {
  const double unknowns = double(fit.rank) * (rows + cols - fit.rank);
  const bool has_full_rank = fit.rank + 1 >= std::min(rows, cols);
  return unknowns >= fit.entries || (has_full_rank && fit.noise.maxCoeff() > 0);
}

}  // namespace

Bounds evident_bounds(const KeptEntries& data, const FitSummary& fit) {
  const Index cols = data.cols();
  const bool saturated = is_saturated(data.rows(), cols, fit);
  Bounds bounds{Vector::Constant(cols, -INFINITY), Vector::Constant(cols, INFINITY)};
  if (fit.noise.maxCoeff() == 0 && !saturated) return bounds;

  const Vector inverse_noise = (fit.noise.array() > 0).select(fit.noise.cwiseInverse(), 0);
  std::vector<ValueSummary> columns(cols);
  for_each_kept(
      data, [&](Index, Index col, double value) { columns[col].add(value, inverse_noise[col]); });

  ValueSummary whole;
  double whole_safety = 0;
  for (Index col = 0; col < cols; ++col) {
    const ValueSummary& column = columns[col];
    const double safety = saturated ? column.count : column.safety();
    std::tie(bounds.low[col], bounds.high[col]) = evident_range(column, safety);
    whole.count += column.count;
    whole.lowest.add(column.lowest.value, column.lowest.ties);
    whole.highest.add(column.highest.value, column.highest.ties);
    whole_safety += safety;
  }
  // What holds for the whole matrix holds for each column, however few its entries.
  const auto [low, high] = evident_range(whole, whole_safety);
  return {bounds.low.cwiseMax(low), bounds.high.cwiseMin(high)};
}

void mark_rows_beyond(const KeptEntries& data, double low, double high, bool* marks) {
  std::fill_n(marks, data.rows(), false);
  for_each_kept(data,
                [&](Index row, Index, double value) { marks[row] |= value < low || value > high; });
}

}  // namespace ff
