#include "problems/phase/background.hpp"

#include <cmath>

#include "operators/masks.hpp"
#include "problems/phase/finish.hpp"
#include "problems/phase/first_attempt.hpp"
#include "problems/phase/rivals.hpp"
#include "problems/phase/speckle.hpp"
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

std::vector<double> sampled_intensities(const Model& model, const Signal& signal) {
  std::vector<double> sample;
  const Index step = sampling_step(signal.rows, kScreenSample);
  for (Index i = 0; i < signal.rows; i += step) {
    if (signal.is_observed(i)) sample.push_back(signal.measured_intensity(model, i));
  }
  return sample;
}

double floor_of(std::vector<double> sample) {
  return sample.empty() ? 0 : quantile(sample, kFloorShare);
}

std::optional<Guess> guess_background(const Model& model, const Signal& signal) {
  std::vector<double> sample = sampled_intensities(model, signal);
  if (sample.empty()) return std::nullopt;
  const double floor = floor_of(sample);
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
void refine_background(const Model& model, Signal& signal, const Guess& guess) {
  constexpr double kLongestStep = 4;  // in offsets left, of which the fit hides only a part
  signal.set_background(model, guess.level);
  if (signal.energy == 0) return;
  if (guess.fit_is_near) {
    descend_and_finish(model, {&signal});
  } else {
    signal.x.resize(0);
    make_first_attempt(model, {&signal});
  }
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

// In data of low contrast no row is dim, and an offset shows only in the misfit as a whole. So that
// is minimised over the background, by successive parabolas through its square.
void profile_background(const Model& model, Signal& signal) {
  constexpr double kFirstShare = 0.15;  // of the dimmest intensities
  constexpr double kNegligibleGain = 1e-3;
  constexpr double kNarrow = 0.03;
  constexpr int kMostParabolas = 16;
  const double floor = floor_of(sampled_intensities(model, signal));
  struct Point {
    double level;
    double loss;
  };
  std::vector<Point> points{{0, square(comparable_misfit(model, signal))}};
  const auto best = [&] { return std::ranges::min_element(points, {}, &Point::loss); };
  const auto try_level = [&](double level) {
    signal.set_background(model, level);
    descend_and_finish(model, {&signal});
    points.push_back({level, square(comparable_misfit(model, signal))});
    std::ranges::sort(points, {}, &Point::level);
  };
  try_level(kFirstShare * floor);
  if (best()->level == 0) return;
  try_level(2 * kFirstShare * floor);
  for (int round = 0; round < kMostParabolas; ++round) {
    if (signal.monitor.halted() || signal.is_exact(model)) break;
    const auto middle = std::clamp(best(), points.begin() + 1, points.end() - 2);
    const Point low = middle[-1];
    const Point high = middle[1];
    const double slope = (middle->loss - low.loss) / (middle->level - low.level);
    const double bend =
        ((high.loss - low.loss) / (high.level - low.level) - slope) / (high.level - middle->level);
    const double vertex = bend > 0 ? (low.level + middle->level - slope / bend) / 2 : floor;
    const double level = std::clamp(vertex, low.level, (high.level + floor) / 2);
    // The level is settled once what is left to gain is a small share of the loss.
    if (bend > 0 && bend * square(level - best()->level) < kNegligibleGain * best()->loss) {
      // A wide parabola can put its vertex on the best point by accident: narrow it.
      const Point far = high.level - level > level - low.level ? high : low;
      if (std::abs(far.level - level) < kNarrow * floor) break;
      try_level(level + (far.level - level) / 3);
    } else {
      try_level(level);
    }
  }
  if (signal.background != best()->level) try_level(best()->level);
}

// Whether one entry dominates x, and alone gives every row of a frame about the same amplitude. An
// offset then trades against its height.
bool has_flat_spike(const Model& model, Signal& signal) {
  constexpr double kFlat = 0.9;
  if (!has_dominant_entries(model, signal, signal.x)) return false;
  if (masks_of(model.op)) return true;
  Index peak;
  signal.x.cwiseAbs().maxCoeff(&peak);
  const Vector column = model.op.forward(Vector::Unit(signal.x.size(), peak));
  const Vector sizes = column.reshaped(signal.rows, model.op.parts()).rowwise().norm();
  signal.monitor.count_passes(1);
  return flatness(signal, sizes.data()) > kFlat;
}

}  // namespace

bool fit_background(const Model& model, Signal& signal, bool is_searched) {
  if (model.request.background || signal.background != 0 || signal.monitor.halted()) return false;
  if (signal.is_exact(model) && signal.mass == signal.observed_count) return false;
  if (signal.census(model).spare() < kAmpleSpare) return false;
  const std::optional<Guess> guess = guess_background(model, signal);
  const bool may_hide = is_searched && (!guess || guess->fit_is_near) &&
                        has_low_contrast(model, signal) && !has_flat_spike(model, signal);
  if (!guess && !may_hide) return false;

  const Minimum before = signal.minimum(model);
  const double misfit_before = comparable_misfit(model, signal);
  if (may_hide) {
    profile_background(model, signal);
  } else {
    refine_background(model, signal, *guess);
  }
  // At the minimum over one more unknown, chance gains a chi-square of about 1.
  const double enough =
      may_hide ? 1 / std::sqrt(1 + kChanceMargin / before.census.spare()) : kWorthwhile;
  if (signal.energy > 0 && !signal.monitor.halted() &&
      comparable_misfit(model, signal) < enough * misfit_before && !has_flat_spike(model, signal)) {
    const Census census = signal.census(model);
    const bool is_credible = census.noise(signal.residual) < census.spurious_noise();
    if (is_searched || (is_credible && !has_low_contrast(model, signal))) return true;
  }
  signal.set_background(model, 0);
  signal.restore(before);
  measure(model, {&signal});
  return false;
}

bool withdraw_background(const Model& model, Signal& signal) {
  if (model.request.background || signal.background == 0 || signal.monitor.halted()) return false;
  if (signal.is_exact(model) || !has_flat_spike(model, signal)) return false;
  signal.set_background(model, 0);
  descend_and_finish(model, {&signal});
  return true;
}

}  // namespace ff
