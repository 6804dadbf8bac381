#include "problems/phase/background.hpp"

#include <cmath>

#include "problems/phase/finish.hpp"
#include "problems/phase/first_attempt.hpp"
#include "problems/phase/rivals.hpp"
#include "problems/phase/speckle.hpp"
#include "solve/thresholds.hpp"
#include "solve/tuning.hpp"

namespace ff {
namespace {

// An offset shows where the signal is weakest: in this share of the rows.
constexpr double kDimShare = 0.25;
// Speckle has this share of its rows under that share of its mean, and real speckle lower still.
// Data whose floor lies several times higher ride on something.
constexpr double kFloorShare = 0.02;
constexpr double kRaisedFloor = 0.1;
// An offset under this share of the dim rows' noise is harmless, and is what clipping them gives.
constexpr double kHarmless = 0.5;
constexpr double kSignificance = 5;  // deviations of the median
// A background must cut the misfit to this share; one fitted to nothing gains a few percent.
constexpr double kWorthwhile = 0.9;
constexpr int kMostRounds = 30;
constexpr Index kScreenSample = 256;
constexpr Index kFitSample = 1 << 14;
constexpr double kDeviationsInAMad = 1.4826;

// What the fit leaves of the intensities on its dim rows.
struct Offset {
  double level = 0;  // the median
  double noise = 0;  // of one row
  double count = 1;

  double uncertainty() const { return noise / std::sqrt(count); }
};

Offset offset_left(const Model& model, const Signal& signal, Index sample) {
  std::vector<double> fitted;
  std::vector<double> left;
  const Index step = sampling_step(signal.rows, sample);
  for (Index i = 0; i < signal.rows; i += step) fitted.push_back(signal.fitted[i]);
  const double dim = quantile(fitted, kDimShare);
  for (Index i = 0; i < signal.rows; i += step) {
    if (!signal.is_observed(i) || signal.fitted[i] > dim) continue;
    left.push_back(signal.measured_intensity(model, i) - signal.background -
                   square(signal.fitted[i]));
  }
  if (left.empty()) return {};
  const double level = median(left);
  for (double& value : left) value = std::abs(value - level);
  return {level, kDeviationsInAMad * median(left), double(left.size())};
}

// A first guess, if the data show any sign of an offset; and whether the fit can be built on.
struct Guess {
  double level;
  bool fit_is_near;
};

std::optional<Guess> guess_background(const Model& model, const Signal& signal) {
  std::vector<double> sample;
  const Index step = sampling_step(signal.rows, kScreenSample);
  for (Index i = 0; i < signal.rows; i += step) {
    if (signal.is_observed(i)) sample.push_back(signal.measured_intensity(model, i));
  }
  if (sample.empty()) return std::nullopt;
  const double floor = quantile(sample, kFloorShare);
  const Offset offset = offset_left(model, signal, kScreenSample);
  const bool is_raised = floor > kRaisedFloor * median(sample);
  const bool is_poor = signal.residual > kRaisedFloor;
  if (is_raised && is_poor) return Guess{floor, false};
  const double telling = kHarmless * offset.noise + kSignificance * offset.uncertainty();
  if (std::abs(offset.level) > telling) return Guess{offset.level, true};
  return std::nullopt;
}

// The misfit of the measured amplitudes, with the background on the model's side, by which fits
// with other backgrounds and outliers compare.
double comparable_misfit(const Model& model, const Signal& signal) {
  const auto root = [](double intensity) { return std::sqrt(std::max(0.0, intensity)); };
  double sum = 0;
  for (Index i = 0; i < signal.rows; ++i) {
    if (signal.weight_of(i) == 0) continue;
    const double modelled = root(square(signal.fitted[i]) + signal.background);
    sum += square(modelled - root(signal.measured_intensity(model, i)));
  }
  return std::sqrt(sum / signal.mass) * signal.minimum(model).penalty;
}

// Solves offset_left = 0 for the background by the secant method, with a descent at each guess.
void refine_background(const Model& model, Signal& signal) {
  constexpr double kLongestStep = 4;  // in offsets left, of which the fit hides only a part
  double last_level = signal.background;
  double last_left = 0;
  for (int round = 0; round < kMostRounds && !signal.monitor.halted(); ++round) {
    const Offset offset = offset_left(model, signal, kFitSample);
    if (signal.is_exact(model) || std::abs(offset.level) <= offset.uncertainty()) return;
    const double slope = (last_left - offset.level) / (signal.background - last_level);
    const double stretch = round > 0 && slope > 0 ? std::clamp(1 / slope, 1.0, kLongestStep) : 1;
    last_level = signal.background;
    last_left = offset.level;
    signal.set_background(model, signal.background + stretch * offset.level);
    descend_and_finish(model, {&signal});
  }
}

}  // namespace

bool fit_background(const Model& model, Signal& signal, bool is_searched) {
  if (model.request.background || signal.background != 0 || signal.monitor.halted()) return false;
  if (signal.is_exact(model) && signal.mass == signal.observed_count) return false;
  if (signal.census(model).spare() < kAmpleSpare) return false;
  const std::optional<Guess> guess = guess_background(model, signal);
  if (!guess) return false;

  const Minimum before = signal.minimum(model);
  const double misfit_before = comparable_misfit(model, signal);
  signal.set_background(model, guess->level);
  if (signal.energy > 0 && guess->fit_is_near) {
    descend_and_finish(model, {&signal});
  } else if (signal.energy > 0) {
    signal.x.resize(0);
    make_first_attempt(model, {&signal});
  }
  if (signal.energy > 0) refine_background(model, signal);
  if (signal.energy > 0 && !signal.monitor.halted()) {
    const Census census = signal.census(model);
    // Under a spike, an offset trades against the spike's height.
    const bool is_spread = !has_dominant_entries(model, signal, signal.x);
    const bool is_credible = is_searched || census.noise(signal.residual) < census.spurious_noise();
    const bool leaves_speckle = is_spread && is_credible && !has_low_contrast(model, signal);
    const double ratio = comparable_misfit(model, signal) / misfit_before;
    if (leaves_speckle && ratio < kWorthwhile) return true;
    if (is_searched && is_spread && ratio < kDecisiveNoiseRatio) return true;
  }
  signal.set_background(model, 0);
  signal.restore(before);
  measure(model, {&signal});
  return false;
}

}  // namespace ff
