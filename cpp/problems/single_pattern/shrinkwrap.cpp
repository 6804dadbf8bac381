#include "problems/single_pattern/shrinkwrap.hpp"

#include <cmath>
#include <numbers>

#include "runtime/team.hpp"

namespace ff::single_pattern {
namespace {

constexpr float kFeedback = 0.9f;  // the customary value
// Standard deviations of the blur in pixels, in the first cycle and the last.
constexpr double kFirstBlur = 3;
constexpr double kLastBlur = 0.5;
// The object's bright level is this quantile within the support, which a hot spot does not move.
constexpr double kBrightShare = 0.95;
// Pixels for each measurement. A complex object of 0.5 can fit any pattern, and never shrinks
// again.
constexpr double kLargestSupport = 0.3;

// Half the field along each axis: the largest box whose pattern is sampled finely enough.
Mask half_field(const Grid& grid) {
  Mask box(grid.places());
  grid.for_each([&](const Position& at, Index place) {
    const auto is_inside = [&](int axis) {
      return 4 * std::abs(at[axis] - grid.shape[axis] / 2) <= grid.shape[axis];
    };
    box[place] = is_inside(0) && is_inside(1) && is_inside(2);
  });
  return box;
}

// The transform of a sampled Gaussian, at each frequency of an axis.
std::vector<float> gaussian_transfer(Index side, double width) {
  std::vector<float> transfer(side);
  for (Index k = 0; k < side; ++k) {
    // Sampling repeats the transform of the continuous Gaussian; two copies are near enough.
    const auto copy = [&](Index offset) {
      return std::exp(-2 * square(std::numbers::pi * width * offset / side));
    };
    const double value = copy(k) + copy(side - k);
    transfer[k] = value < 1e-8 ? 0 : float(value);  // Subnormal products would be slow.
  }
  return transfer;
}

}  // namespace

ShrinkWrap::ShrinkWrap(const Pattern& pattern, Wave<float>& wave, Schedule schedule, Random random)
    : pattern_(pattern),
      grid_(pattern.grid),
      wave_(wave),
      schedule_(schedule),
      background_(pattern.background),
      support_(pattern.is_bounded ? pattern.allowed : half_field(grid_)),
      iterate_(2 * grid_.places(), 0) {
  const std::vector<Index> places = places_in(support_);
  const double deviation = 1 / std::sqrt(2.0 * std::ssize(places));
  for (const Index place : places) random.fill_normal(&iterate_[2 * place], 2, deviation);
}

ShrinkWrap::ShrinkWrap(const Pattern& pattern, Wave<float>& wave, int cycles,
                       const Estimate& estimate)
    : pattern_(pattern),
      grid_(pattern.grid),
      wave_(wave),
      schedule_{cycles, 0},
      background_(estimate.background()),
      support_(grid_.places()) {
  for (const Index place : estimate.support) support_[place] = 1;
  estimate.place_in(wave);
  iterate_ = wave.near.copy();
}

Estimate ShrinkWrap::cycle() {
  std::copy_n(iterate_.data(), iterate_.size(), wave_.near.data());
  project_on_data();
  for (int step = 1; step < kReflectionsPerCycle; ++step) {
    reflect();
    project_on_data();
  }
  Estimate estimate = pattern_.estimate(wave_, places_in(support_), background_);
  // The misfit is at most what the constraints cut from an object that fits.
  const double whole = Eigen::VectorXf::Map(wave_.near.data(), wave_.near.size()).squaredNorm();
  const double least = std::numeric_limits<float>::epsilon() * whole;
  estimate.misfit = std::sqrt(std::max(least, whole - estimate.energy()));

  const double progress = double(cycle_) / std::max(1, schedule_.cycles - 2);
  ++cycle_;
  if (schedule_.cut > 0 && !finished()) {
    blur_modulus(std::lerp(kFirstBlur, kLastBlur, progress));
    shrink_support();
  }
  return estimate;
}

// near = the nearest object to it that has the measured pattern.
void ShrinkWrap::project_on_data() {
  checkpoint();
  wave_.forward();
  pattern_.project(wave_, background_, 1.0 / grid_.pixels(), 0);
  wave_.backward();
}

void ShrinkWrap::reflect() {
  kernels().reflect({iterate_.data(), wave_.near.data(), support_.data(), grid_.places(),
                     pattern_.values, kFeedback});
}

// near = its modulus, blurred, up to a factor.
void ShrinkWrap::blur_modulus(double width) {
  for (Index place = 0; place < grid_.places(); ++place) {
    wave_.near_at(place) = std::sqrt(power(wave_.near_at(place)));
  }
  wave_.forward();
  std::array<std::vector<float>, 3> transfer;
  for (int axis = 0; axis < 3; ++axis) transfer[axis] = gaussian_transfer(grid_.shape[axis], width);
  grid_.for_each([&](const Position& at, Index place) {
    wave_.far_at(place) *= transfer[0][at[0]] * transfer[1][at[1]] * transfer[2][at[2]];
  });
  wave_.backward();
}

void ShrinkWrap::shrink_support() {
  const float* blurred = wave_.near.data();
  const auto quantile_inside = [&](double share) {
    std::vector<double> inside;
    for (const Index place : places_in(support_)) inside.push_back(blurred[2 * place]);
    return inside.empty() ? 0 : quantile(inside, share);
  };
  const auto keep_above = [&, places = grid_.places()](float level) {
    const std::uint8_t* allowed = pattern_.allowed.data();
    std::uint8_t* support = support_.data();
    for (Index place = 0; place < places; ++place) {
      support[place] = allowed[place] & (blurred[2 * place] > level);
    }
  };
  keep_above(float(schedule_.cut * quantile_inside(kBrightShare)));
  const double size = double(std::ranges::count(support_, 1));
  const double most = kLargestSupport * pattern_.measured;
  if (size > most) keep_above(float(quantile_inside(1 - most / size)));
}

}  // namespace ff::single_pattern
