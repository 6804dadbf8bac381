#include "problems/single_pattern/pattern.hpp"

#include <cmath>

namespace ff::single_pattern {
namespace {

// Speckle has dark lines and points, so the faintest pixels hold little but the background.
constexpr double kFaintShare = 0.01;
// A given background this far above the data leaves no object, and more would overflow.
constexpr double kDrowned = 1e6;

// Amplitudes in the user's units. Noise can leave a value below zero, which is taken as zero.
std::vector<double> read_amplitudes(const Grid& grid, const Request& request) {
  Position zero_frequency{};
  for (int axis = 0; request.centered && axis < 3; ++axis) {
    zero_frequency[axis] = grid.shape[axis] / 2;
  }
  // The model's background is a square, so a negative one is taken out of the data.
  const double deficit = std::sqrt(std::max(0.0, -request.background.value_or(0)));
  std::vector<double> amplitudes(grid.places(), Pattern::kGap);
  grid.for_each([&](const Position& at, Index place) {
    const double value = request.data[grid.flat(grid.moved(at, zero_frequency))];
    if (!std::isfinite(value)) return;
    if (request.intensities) {
      amplitudes[place] = std::sqrt(std::max(0.0, value + square(deficit)));
    } else {
      amplitudes[place] = std::hypot(std::max(0.0, value), deficit);
    }
  });
  return amplitudes;
}

}  // namespace

Pattern::Pattern(const Grid& grid, const Request& request)
    : grid(grid),
      values(request.values),
      allowed(grid.places()),
      is_bounded(request.support != nullptr),
      fits_background(!request.background) {
  grid.for_each([&](const Position& at, Index place) {
    allowed[place] = !is_bounded || request.support[grid.flat(at)];
  });
  std::vector<double> amplitudes = read_amplitudes(grid, request);
  std::vector<double> seen = amplitudes;
  std::erase(seen, kGap);
  measured = std::ssize(seen);
  if (measured > 0) unit = Vector::Map(seen.data(), measured).stableNorm() / std::sqrt(measured);
  if (unit > 0) {
    for (double& amplitude : amplitudes) {
      if (amplitude != kGap) amplitude /= unit;
    }
    const double floor = fits_background ? quantile(seen, kFaintShare)
                                         : std::sqrt(std::max(0.0, *request.background));
    background = square(std::min(floor / unit, kDrowned));
  }
  set_amplitudes(std::move(amplitudes));
}

void Pattern::set_amplitudes(std::vector<double> amplitudes) {
  twice_ = std::move(amplitudes);
  single_.assign(twice_.begin(), twice_.end());
}

ModulusSums Pattern::project(Wave<float>& wave, double background, double gain, double less) const {
  return kernels().single.project_modulus({wave.far.data(), single_.data(), grid.places(),
                                           float(background), float(gain), float(less)});
}

ModulusSums Pattern::project(Wave<double>& wave, double background, double gain,
                             double less) const {
  return kernels().twice.project_modulus(
      {wave.far.data(), twice_.data(), grid.places(), background, gain, less});
}

Estimate Pattern::estimate(Wave<float>& wave, std::vector<Index> support, double background) const {
  Estimate result{std::move(support)};
  result.x.resize(2 * result.size() + 1);
  for (Index k = 0; k < result.size(); ++k) {
    const Complex value = admissible(wave.near_at(result.support[k]));
    result.x[2 * k] = value.real();
    result.x[2 * k + 1] = value.imag();
  }
  result.set_background(background);
  return result;
}

double Pattern::outer_share() const {
  std::array<double, 3> outer{};
  grid.for_each([&](const Position& at, Index place) {
    const double intensity = square(std::max(0.0, twice_[place]));
    for (int axis = 0; axis < 3; ++axis) {
      const Index side = grid.shape[axis];
      if (side == 1 || 4 * std::abs(grid.signed_index(axis, at[axis])) > side) {
        outer[axis] += intensity;
      }
    }
  });
  return grid.pixels() > 1 ? std::ranges::min(outer) / measured : 0;
}

// A real object has half as many unknowns, but its pattern is symmetric (Friedel's law), so half of
// the measurements repeat the others.
Census Pattern::census(const Estimate& estimate) const {
  const double share = values == Values::kComplex ? 1 : 0.5;
  return {share * measured, share * 2 * estimate.size()};
}

}  // namespace ff::single_pattern
