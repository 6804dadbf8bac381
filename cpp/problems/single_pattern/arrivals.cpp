#include "problems/single_pattern/arrivals.hpp"

#include <cmath>

#include "problems/single_pattern/symmetry.hpp"
#include "runtime/team.hpp"

namespace ff::single_pattern {
namespace {

// Starts that have found one object differ by up to about this many times their misfit; the
// distance between unrelated objects is about 1.
constexpr double kDistancePerMisfit = 10;
constexpr double kAlwaysAgrees = 0.01;
constexpr double kNeverAgrees = 0.5;

// Two starts can share a wrong minimum by chance, as when a support cuts off the same part. In one
// dimension a pattern nearly always has several exact solutions (Hofstetter, IEEE Transactions on
// Information Theory 10, 1964), and enough starts must be run to meet a second one.
constexpr int kNeeded = 3;
constexpr int kNeededOnALine = 12;

constexpr double kAsGood = 1.02;  // about what is left to gain when a start ends

bool agrees(const Arrival& arrival) {
  const double allowed = kDistancePerMisfit * arrival.estimate.misfit;
  return arrival.distance < std::clamp(allowed, kAlwaysAgrees, kNeverAgrees);
}

}  // namespace

// Division by the spare share is generalised cross-validation. With the fourth root of the size, a
// pixel pays for itself if it lowers the loss by half a pixel's share of it.
double score(const Pattern& pattern, const Estimate& estimate) {
  const double spare = 1 - pattern.census(estimate).crowding();
  if (spare <= 0) return std::numeric_limits<double>::infinity();
  return estimate.misfit / spare * std::pow(estimate.size() + 1, 0.25);
}

void Arrivals::add(std::vector<Arrival> more) {
  std::ranges::move(more, std::back_inserter(all_));
  std::ranges::stable_sort(all_, {}, [&](const Arrival& a) { return score(pattern_, a.estimate); });
  const bool has_new_best = best().distance < 0;
  all_[0].distance = 0;
  const Registration registration(pattern_.grid, best().estimate);
  parallel_for(count() - 1, [&](Index k) {
    Arrival& other = all_[k + 1];
    if (has_new_best || other.distance < 0) other.distance = registration.distance(other.estimate);
  });
}

std::span<const Arrival> Arrivals::agreeing() const {
  return {all_.begin(), std::ranges::find_if_not(all_, agrees)};
}

Recurrence Arrivals::recurrence() const {
  const Grid& grid = pattern_.grid;
  const bool is_line = std::ranges::max(grid.shape) == grid.pixels();
  return {count(), int(agreeing().size()), is_line ? kNeededOnALine : kNeeded};
}

Estimate Arrivals::consensus() const {
  const Grid& grid = pattern_.grid;
  const Registration registration(grid, best().estimate);
  const float weight = 1.0f / float(std::ssize(agreeing()) * grid.pixels());
  Wave<float> mean(grid);
  for (const Arrival& arrival : agreeing()) {
    const Registration::Spectrum moved = registration.align(arrival.estimate);
    for (Index place = 0; place < grid.places(); ++place) {
      mean.far_at(place) += weight * moved[place];
    }
  }
  mean.backward();
  return pattern_.estimate(mean, best().estimate.support, best().estimate.background());
}

double Arrivals::spread(double misfit) const {
  std::vector<double> distances;
  for (const Arrival& other : agreeing().subspan(1)) {
    if (!(other.estimate.misfit > 0)) continue;
    distances.push_back(other.distance * std::min(1.0, misfit / other.estimate.misfit));
  }
  return distances.empty() ? 0 : median(distances);
}

std::optional<double> Arrivals::rival_distance() const {
  const double as_good = kAsGood * score(pattern_, best().estimate);
  for (const Arrival& other : all_) {
    const bool is_exact =
        other.estimate.misfit <= kExactMisfit && pattern_.census(other.estimate).spare() > 0;
    const bool fits = is_exact || score(pattern_, other.estimate) <= as_good;
    if (fits && !agrees(other)) return other.distance;
  }
  return std::nullopt;
}

}  // namespace ff::single_pattern
