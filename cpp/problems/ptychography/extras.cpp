#include "problems/ptychography/extras.hpp"

#include <numbers>

#include "problems/ptychography/probes.hpp"

namespace ff::imaging {
namespace {

// Trials must be cheap beside a short solve. Beside a long one they can be more thorough.
constexpr Index kTrialFrames = 60;
constexpr Index kModeIterations = 6;
constexpr Index kLongSolve = 40;
constexpr Index kThoroughness = 3;
constexpr Index kMostModes = 6;

// Of the power: the faintest mode that is tried unfitted, and the limit of `with_shaking`'s series.
constexpr double kFaintShare = 0.025;
constexpr double kMostShakenShare = 0.2;
constexpr Index kShakeDirections = 4;

// An extra must save this share of the loss. With some 30 measurements for each unknown, a smaller
// fault of the model adds under a fifth to the variance of the object.
constexpr double kLeastSaving = 0.006;
// An unknown of a frame's own saves the loss of one pixel by chance; of a bright one, a few times
// the mean.
constexpr double kChanceSaving = 4;
// Others wait while one extra saves this many times as much: they may only be standing in for it.
constexpr double kDominance = 4;

// In deviations of the residuals: the haze that a trial starts from, since there is no gradient at
// 0, and one that is as good as none.
constexpr double kSeedHaze = 0.3;
constexpr double kFadedHaze = 0.05;

// A frame is wild if its loss, also for its light, is this many times the median; and if its
// misfit is large in itself, which spares frames that are just slow to converge.
constexpr double kWildRatio = 8;
constexpr double kWildMisfit = 0.15;

// In deviations of the noisier frames' residuals: far beyond what noise gives.
constexpr double kHuberLimit = 10;

double quantile_over(const Eigen::ArrayXd& values, const FrameList& frames, double share) {
  std::vector<double> chosen;
  for (const Index k : frames) chosen.push_back(values[k]);
  return quantile(chosen, share);
}

// One way to extend the model, or the model as it is for comparison.
struct Trial {
  Freedom freedom;
  Index iterations;
  bool adds_mode = false;
  double loss = 0;  // of the frames that judge it
  Image probe = {};
  RealImage haze = {};
};

// Unknowns of a frame's own are judged on the frames that they were fitted to, with what chance
// saves added back. Shared ones are fitted to two frames of three, and judged on the third.
void run(Trial& trial, Scan sample, Monitor& monitor, Random random) {
  const Eigen::ArrayXd gain = sample.scene.gain;
  const Eigen::ArrayXd judges =
      Eigen::ArrayXd::NullaryExpr(gain.size(), [](Index k) { return double(k % 3 == 1); });
  const Index own = 2 * trial.freedom.positions + trial.freedom.gains;
  if (trial.adds_mode) sample.scene.probe = with_another_mode(sample.scene, random);
  if (trial.freedom.haze != Haze::kFixed) {
    sample.scene.haze = sample.scene.haze.abs().max(kSeedHaze * std::sqrt(sample.noise()));
  }
  sample.scene.gain = gain * (own > 0 ? judges : 1 - judges);
  Monitor side = monitor.aside(trial.iterations);
  if (trial.iterations > 0) refit(sample, trial.freedom, trial.iterations, side);
  if (own == 0) sample.scene.gain = gain * judges;
  trial.loss = sample.measure();
  trial.loss += kChanceSaving * own * judges.sum() * sample.noise() / 2;
  trial.probe = std::move(sample.scene.probe);
  trial.haze = std::move(sample.scene.haze);
}

// A single mode can mimic most of a second, and what is left is less than a probe fitted to a few
// frames overfits. So faint modes of set shapes are tried too, with nothing fitted: a score test
// (Rao, Proceedings of the Cambridge Philosophical Society 44, 1948). Returns whether one helps.
bool add_faint_mode(Scan& scan, const Scan& sample) {
  if (scan.instrument->aperture.size() > 0) return false;  // which the beam would shake out of
  const auto shaken = [&](Index direction, double share) {
    Scan trial = sample;
    const double angle = std::numbers::pi * direction / kShakeDirections;
    trial.scene.probe = with_shaking(sample.scene, angle, share);
    return trial;
  };
  Eigen::ArrayXd losses(kShakeDirections);
  side_by_side(kShakeDirections, [&](Index i) { losses[i] = shaken(i, kFaintShare).measure(); });
  Index best = 0;
  double loss = losses.minCoeff(&best);
  if (!(loss < (1 - kLeastSaving) * sample.sums.loss.sum())) return false;
  // A descent moves power between modes only slowly, so the share is settled here.
  double share = kFaintShare;
  while (2 * share <= kMostShakenShare) {
    const double stronger = shaken(best, 2 * share).measure();
    if (!(stronger < loss)) break;
    loss = stronger;
    share *= 2;
  }
  scan.scene.probe = shaken(best, share).scene.probe;
  return true;
}

}  // namespace

bool extend_model(Scan& scan, Freedom& freedom, const Open& open, Monitor& monitor,
                  Random& random) {
  const Index effort = monitor.iterations() < kLongSolve ? 1 : kThoroughness;
  std::vector<Trial> trials;
  const bool tries_mode = open.modes && scan.scene.modes() < kMostModes;
  if (tries_mode) trials.push_back({{.probe = true}, effort * kModeIterations, true});
  if (open.positions && !freedom.positions) trials.push_back({{.positions = true}, 3});
  if (open.gains && !freedom.gains) trials.push_back({{.gains = true}, 2});
  for (const Haze haze : {Haze::kUniform, Haze::kMap}) {
    if (open.haze && freedom.haze < haze) trials.push_back({{.haze = haze}, 4});
  }
  const FrameList frames = spread_frames(scan.scene, effort * kTrialFrames);
  if (trials.empty() || frames.size() < 3) return false;
  const Index count = std::ssize(trials);
  trials.push_back({{}, 0});
  if (tries_mode) trials.push_back({{.probe = true}, effort * kModeIterations / 2});
  const Scan sample = scan.subset(frames);
  const Random shared = random.fork();
  side_by_side(std::ssize(trials), [&](Index i) { run(trials[i], sample, monitor, shared); });

  const double as_it_is = trials[count].loss;
  const auto saving = [&](const Trial& trial) {
    if (!trial.adds_mode) return 1 - trial.loss / as_it_is;
    // A probe refitted to so few frames does worse on the others. A mode must win back half of
    // that.
    const double refitted = trials.back().loss;
    return (std::min(refitted, (refitted + as_it_is) / 2) - trial.loss) / as_it_is;
  };
  double least = kLeastSaving;
  for (Index i = 0; i < count; ++i) least = std::max(least, saving(trials[i]) / kDominance);
  bool extended = false;
  double haze_to_beat = 0;
  // The mode comes last, since it can mimic all the others.
  for (Index i = count - 1; i >= 0; --i) {
    const Trial& trial = trials[i];
    if (!(saving(trial) > least) || (trial.adds_mode && extended)) continue;
    extended = true;
    freedom.positions |= trial.freedom.positions;
    freedom.gains |= trial.freedom.gains;
    if (trial.adds_mode) scan.scene.probe = trial.probe;
    if (trial.freedom.haze != Haze::kFixed && saving(trial) > haze_to_beat) {
      haze_to_beat = saving(trial) - kLeastSaving;
      freedom.haze = trial.freedom.haze;
      scan.scene.haze = trial.haze;
    }
  }
  // Beside other modes, a shaken one would only stand in for power that they have yet to take.
  return extended || (tries_mode && scan.scene.modes() == 1 && add_faint_mode(scan, sample));
}

void drop_faded_haze(Scan& scan, Freedom& freedom) {
  if (freedom.haze == Haze::kFixed) return;
  if (scan.scene.haze.square().mean() > square(kFadedHaze) * scan.noise()) return;
  scan.scene.haze = 0;
  freedom.haze = Haze::kFixed;
}

bool reject_frames(Scan& scan) {
  const FrameList live = scan.scene.live_frames();
  const Eigen::ArrayXd& loss = scan.sums.loss;
  const Eigen::ArrayXd relative = 2 * loss / (scan.sums.light + 1e-300);
  const Eigen::ArrayX<bool> wild =
      loss > kWildRatio * quantile_over(loss, live, 0.5) &&
      relative > std::max(kWildRatio * quantile_over(relative, live, 0.5), square(kWildMisfit));
  scan.scene.gain *= (!wild).cast<double>();
  return wild.any();
}

void limit_residuals(Scan& scan) {
  const Eigen::ArrayXd variance = scan.sums.misfit / scan.sums.pixels.max(1);
  const double deviation = std::sqrt(quantile_over(variance, scan.scene.live_frames(), 0.9));
  if (deviation > 0) scan.style.limit = kHuberLimit * deviation;
}

}  // namespace ff::imaging
