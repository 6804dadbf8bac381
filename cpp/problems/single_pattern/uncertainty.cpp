#include "problems/single_pattern/uncertainty.hpp"

#include <cmath>

#include "problems/single_pattern/attempt.hpp"
#include "problems/single_pattern/symmetry.hpp"

namespace ff::single_pattern {
namespace {

// One descent on other amplitudes.
Estimate refitted(Pattern pattern, std::vector<double> amplitudes, Estimate estimate,
                  const Reach& reach, Monitor& monitor) {
  pattern.set_amplitudes(std::move(amplitudes));
  Wave<float> wave(pattern.grid);
  Refinement refinement(pattern, wave);
  refinement.descend(estimate, reach);
  monitor.count_passes(refinement.take_passes());
  return estimate;
}

}  // namespace

Residuals::Residuals(const Pattern& pattern, const Estimate& estimate)
    : pattern_(pattern), estimate_(estimate), residuals_(pattern.grid.places()) {
  Wave<double> wave(pattern.grid);
  estimate.place_in(wave);
  wave.forward();
  const double background = estimate.background();
  for (Index place = 0; place < pattern.grid.places(); ++place) {
    const double amplitude = pattern.amplitudes()[place];
    if (amplitude == Pattern::kGap) continue;
    residuals_[place] = amplitude - std::sqrt(power(wave.far_at(place)) + background);
  }
}

double Residuals::noise_error(Monitor& monitor, Random& random) const {
  // The error grows in proportion to the noise, so that of a nearly exact fit is found from noise
  // large enough for single precision.
  constexpr double kLeastNoise = 1e-4;
  constexpr Reach kReach{.misfit = 0, .steps = 100};
  if (!(estimate_.misfit > 0)) return 0;
  const double boost = std::max(1.0, kLeastNoise / estimate_.misfit);
  const double gain = boost * pattern_.census(estimate_).noise(1);
  std::vector<double> amplitudes = pattern_.amplitudes();
  for (Index place = 0; place < std::ssize(amplitudes); ++place) {
    if (amplitudes[place] == Pattern::kGap) continue;
    const double sign = random.bits() & 1 ? 1 : -1;
    amplitudes[place] = std::max(0.0, amplitudes[place] + (sign * gain - 1) * residuals_[place]);
  }
  const Estimate moved = refitted(pattern_, std::move(amplitudes), estimate_, kReach, monitor);
  return Registration(pattern_.grid, estimate_).distance(moved) / boost;
}

double Residuals::hidden_error(Monitor& monitor) const {
  // A change that raises the misfit by less than kStalled allows has escaped the attempts.
  const double unnoticed = std::sqrt(1 - square(kStalled)) * estimate_.misfit;
  constexpr Reach kReach{.misfit = 1e-5, .steps = 50};
  constexpr int kMostDescents = 20;
  if (pattern_.measured == pattern_.grid.pixels() || estimate_.size() == 0) return 0;
  // Descent on a dark pattern removes what the measured pixels see of the object, and leaves the
  // modes that they see least.
  std::vector<double> dark = pattern_.amplitudes();
  for (double& amplitude : dark) amplitude = std::min(amplitude, 0.0);
  Estimate mode = estimate_;
  mode.set_background(0);
  double amplification = 0;
  for (int count = 0; count < kMostDescents; ++count) {
    mode = refitted(pattern_, dark, std::move(mode), kReach, monitor);
    if (mode.misfit > 0) {
      amplification = std::max(amplification, std::sqrt(mode.energy()) / mode.misfit);
    }
    if (mode.misfit <= kReach.misfit) break;
  }
  return amplification * unnoticed / std::sqrt(estimate_.energy());
}

double Residuals::systematic_misfit() const {
  const Grid& grid = pattern_.grid;
  double largest = 0;
  for (int axis = 0; axis < 3; ++axis) {
    if (grid.shape[axis] == 1) continue;
    Position step{};
    step[axis] = 1;
    double covariance = 0;
    grid.for_each([&](const Position& at, Index place) {
      covariance += residuals_[place] * residuals_[grid.place(grid.moved(at, step))];
    });
    largest = std::max(largest, covariance);
  }
  return std::sqrt(largest / pattern_.measured);
}

double Residuals::skill() const {
  double mean = 0;
  for (const double amplitude : pattern_.amplitudes()) mean += std::max(0.0, amplitude);
  mean /= pattern_.measured;
  const double variance = 1 - square(mean);  // The mean square is 1.
  const double unexplained = square(pattern_.census(estimate_).noise(estimate_.misfit));
  return variance > 0 ? 1 - unexplained / variance : 0;
}

}  // namespace ff::single_pattern
