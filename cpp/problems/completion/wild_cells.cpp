#include "problems/completion/wild_cells.hpp"

#include <cmath>
#include <map>
#include <set>
#include <tuple>

namespace ff {
namespace {

// Suspects are at most this share of a feature, which needs so many entries to show its range.
constexpr double kMostSuspects = 0.1;
constexpr Index kLeastEntries = 20;
// They lie at least this many times further from its median than any other value does.
constexpr double kLeastGap = 3;
// In a power-law tail of index xi, the log of the ratio of the two largest values is exponential
// with mean xi. With xi estimated from the next kTailValues (Hill, Ann. Statist. 3, 1975), it
// exceeds kTailGap times that in one feature of 1,700.
constexpr double kTailGap = 9;
constexpr Index kTailValues = 20;
// A record in which more than this share of the entries is suspect, and more than two, is large
// as a whole.
constexpr double kLargeRecord = 0.25;
// Features share one unit if the quartiles of their ranges are within this factor.
constexpr double kSameUnit = 3;
// A wild cell misses its prediction by this many standard deviations.
constexpr double kWildMiss = 10;

// Calls body(values) with a line's values as an Eigen array.
template <class Body>
void with_values(const Lines& lines, Index line, const Body& body) {
  const auto run = [&]<class S>(S) {
    const S* values = reinterpret_cast<const S*>(lines.values.data()) + lines.starts[line];
    body(Eigen::ArrayX<S>::Map(values, lines.entries_of(line)));
  };
  if (lines.storage == kFloat32) return run(float());
  run(double());
}

// Values further than `radius` from `centre` are suspect; none if it is 0.
struct Fence {
  double centre = 0;
  double radius = 0;
  double reach = 0;  // of the values that are not suspect
};

Fence fence_at_gap(std::vector<double> values) {
  const double centre = median(values);
  for (double& value : values) value = std::abs(value - centre);
  const Index most = kMostSuspects * values.size();
  const Index sorted = std::min<Index>(most + kTailValues + 1, values.size() / 2);
  std::ranges::partial_sort(values, values.begin() + sorted, std::greater());
  for (Index suspects = most; suspects > 0; --suspects) {
    const double reach = values[suspects];
    if (!(values[suspects - 1] > kLeastGap * reach)) continue;
    const Index last = std::min(suspects + kTailValues, sorted - 1);
    if (values[last] == 0) continue;  // A feature that is mostly constant shows no range.
    double index = 0;
    for (Index k = suspects; k < last; ++k) index += std::log(values[k] / values[last]);
    const double gap = std::max(kLeastGap, std::exp(kTailGap * index / (last - suspects)));
    if (values[suspects - 1] > gap * reach) return {centre, gap * reach, reach};
  }
  return {};
}

// Of one feature.
template <class Values>
Fence fence_around(const Values& values) {
  if (values.size() < kLeastEntries) return {};
  // Most features have too many values near their furthest one to need sorting.
  const auto distances = (values - values.mean()).abs();
  const auto reach = distances.maxCoeff();
  const Index far = (distances > decltype(reach)(reach / kLeastGap)).count();
  if (far > kMostSuspects * values.size()) return {.reach = reach};
  const Fence fence = fence_at_gap({values.begin(), values.end()});
  return fence.radius > 0 ? fence : Fence{.reach = reach};
}

// Appends the cells of one line that lie beyond its fence.
void add_suspects(const Lines& lines, bool are_rows, Index line, const Fence& fence,
                  std::vector<WildCell>& suspects) {
  with_values(lines, line, [&](const auto& values) {
    for (Index k = 0; k < values.size(); ++k) {
      const double distance = std::abs(values[k] - fence.centre);
      if (distance <= fence.radius) continue;
      const Index other = lines.others[lines.starts[line] + k];
      suspects.push_back({are_rows ? line : other, are_rows ? other : line, values[k], distance});
    }
  });
}

void clear_large_records(const Lines& records, Index WildCell::* record,
                         std::vector<WildCell>& suspects) {
  std::map<Index, Index> counts;
  for (const WildCell& cell : suspects) ++counts[cell.*record];
  std::erase_if(suspects, [&](const WildCell& cell) {
    return counts[cell.*record] > std::max(2.0, kLargeRecord * records.entries_of(cell.*record));
  });
}

void remove(Samples& samples, const std::vector<WildCell>& cells) {
  std::vector<char> has_any(samples.rows.count);
  std::set<std::tuple<Index, Index, double>> all;
  for (const WildCell& cell : cells) {
    has_any[cell.row] = true;
    all.insert({cell.row, cell.col, cell.value});
  }
  samples.remove([&](Index row, Index col, double value) {
    return has_any[row] && all.contains({row, col, value});
  });
}

std::vector<WildCell> unexplained(const Beliefs& beliefs, const std::vector<WildCell>& suspects) {
  std::vector<Index> rows;
  std::vector<Index> cols;
  for (const WildCell& cell : suspects) {
    rows.push_back(cell.row);
    cols.push_back(cell.col);
  }
  const Vector bars = error_bars(beliefs, rows.data(), cols.data(), std::ssize(rows)).measurement;
  std::vector<WildCell> wild;
  for (Index k = 0; k < bars.size(); ++k) {
    const WildCell& cell = suspects[k];
    const double miss = std::abs(cell.value - fitted_value(beliefs, cell.row, cell.col));
    if (cell.is_wild(miss, bars[k])) wild.push_back(cell);
  }
  return wild;
}

}  // namespace

// A large value that is predicted to within half may just have noise in proportion.
bool WildCell::is_wild(double miss, double deviation) const {
  return miss > kWildMiss * deviation && miss > distance / 2;
}

Matrix without_suspects(Matrix features) {
  for (auto feature : features.colwise()) {
    std::vector<double> known;
    std::ranges::remove_copy_if(feature, std::back_inserter(known),
                                [](double value) { return std::isnan(value); });
    const Fence fence = fence_around(Eigen::ArrayXd::Map(known.data(), std::ssize(known)));
    if (fence.radius == 0) continue;
    feature = ((feature.array() - fence.centre).abs() > fence.radius).select(NAN, feature);
  }
  return features;
}

std::vector<WildCell> find_suspects(const Samples& samples) {
  if (samples.rows.complex) return {};
  const bool wide = samples.cols.count > samples.rows.count;
  const Lines& features = wide ? samples.rows : samples.cols;
  std::vector<Fence> fences(features.count);
  std::vector<double> reaches(features.count);
  features.in_parallel(2, 30, [&](Range range) {
    for (Index line = range.begin; line < range.end; ++line) {
      with_values(features, line, [&](const auto& values) { fences[line] = fence_around(values); });
      reaches[line] = fences[line].reach;
    }
  });
  // Among features in one unit, a value that is usual in the others is not wild.
  std::erase_if(reaches, [](double reach) { return !(reach > 0); });
  double least_radius = 0;
  if (reaches.size() > 4 && quantile(reaches, 0.75) < kSameUnit * quantile(reaches, 0.25)) {
    least_radius = kLeastGap * quantile(reaches, 0.5);
  }
  std::vector<WildCell> suspects;
  for (Index line = 0; line < features.count; ++line) {
    const auto [centre, radius, reach] = fences[line];
    if (radius > 0)
      add_suspects(features, wide, line, {centre, std::max(radius, least_radius)}, suspects);
  }
  clear_large_records(wide ? samples.cols : samples.rows, wide ? &WildCell::col : &WildCell::row,
                      suspects);
  return suspects;
}

std::vector<WildCell> find_suspects(const Samples& samples, const Fences& fences) {
  if (samples.rows.complex) return {};
  std::vector<WildCell> suspects;
  for (Index col = 0; col < fences.radius.size(); ++col) {
    if (fences.radius[col] == 0) continue;
    add_suspects(samples.cols, false, col, {fences.centre[col], fences.radius[col]}, suspects);
  }
  clear_large_records(samples.rows, &WildCell::row, suspects);
  return suspects;
}

std::vector<WildCell> fit_without_wild_cells(Samples& samples, std::vector<WildCell> suspects,
                                             const std::function<const Beliefs*(Samples&)>& fit) {
  if (suspects.empty()) {
    fit(samples);
    return {};
  }
  Samples original = samples.copy();
  remove(samples, suspects);
  const Beliefs* beliefs = fit(samples);
  if (!beliefs) return suspects;
  const std::vector<WildCell> wild = unexplained(*beliefs, suspects);
  if (wild.size() < suspects.size()) {
    samples = std::move(original);
    remove(samples, wild);
    fit(samples);
  }
  return wild;
}

void mention_wild_cells(Index count, Report& report) {
  if (count == 0 || !report.converged()) return;
  report.message += format("; %td wild cell%s set aside", count, count == 1 ? "" : "s");
}

}  // namespace ff
