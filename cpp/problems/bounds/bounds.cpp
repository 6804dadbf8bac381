#include "problems/bounds/bounds.hpp"

#include <algorithm>
#include <tuple>

namespace ff {
namespace {

// If the next value beyond an end were even half as likely as the end itself, this many ties with
// none beyond would have a probability of 3e-4. As many values of one sign are rarer still for a
// quantity that is centred on zero.
constexpr Index kLeastWitnesses = 20;

// Of n e^2 / s^2. The harm of a false bound is then under 7% of the fit's squared error.
constexpr double kLeastSafety = 5;

}  // namespace

RangeSurvey::RangeSurvey(FitSummary fit) : fit_(std::move(fit)), columns_(fit_.cols) {
  for (Index col = 0; col < fit_.cols; ++col) {
    if (fit_.noise[col] > 0) columns_[col].inverse_noise = 1 / fit_.noise[col];
  }
}

// Whether the factors could follow any data, so that a small noise says nothing of the error.
bool RangeSurvey::is_saturated() const {
  const double unknowns = double(fit_.rank) * (fit_.rows + fit_.cols - fit_.rank);
  const bool has_full_rank = fit_.rank + 1 >= std::min(fit_.rows, fit_.cols);
  return unknowns >= fit_.entries || (has_full_rank && fit_.noise.maxCoeff() > 0);
}

std::pair<double, double> RangeSurvey::range_of(const Column& column, double safety) {
  const double least = -column.lowest.value;
  const double most = column.highest.value;
  // Each tie is another value that could have passed the end, and did not.
  const auto piles_up = [&](const End& end) {
    return least < most && end.ties >= kLeastWitnesses && safety * end.ties >= kLeastSafety;
  };
  double low = -INFINITY;
  if (least >= 0 && column.count >= kLeastWitnesses && safety >= kLeastSafety) low = 0;
  if (piles_up(column.lowest)) low = least;
  return {low, piles_up(column.highest) ? most : INFINITY};
}

Bounds RangeSurvey::evident_bounds() const {
  const bool saturated = is_saturated();
  Bounds bounds{Vector(fit_.cols), Vector(fit_.cols)};
  Column whole;
  double whole_safety = 0;
  for (Index col = 0; col < fit_.cols; ++col) {
    const Column& column = columns_[col];
    const double n = std::max<Index>(column.count, 1);
    const double variance = column.squares / n - square(column.sum / n);
    double safety = variance > 0 ? column.count / std::max(variance, 1.0) : 0;
    if (saturated) safety = column.count;
    std::tie(bounds.low[col], bounds.high[col]) = range_of(column, safety);

    whole.count += column.count;
    whole.lowest.add(column.lowest.value, column.lowest.ties);
    whole.highest.add(column.highest.value, column.highest.ties);
    whole_safety += safety;
  }
  // What holds for the whole matrix holds for each column, however few its entries.
  const auto [low, high] = range_of(whole, whole_safety);
  bounds.low = bounds.low.cwiseMax(low);
  bounds.high = bounds.high.cwiseMin(high);
  return bounds;
}

}  // namespace ff
