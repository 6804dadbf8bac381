#include "problems/ptychography/audit.hpp"

#include <set>

#include "problems/ptychography/gauge.hpp"
#include "problems/ptychography/start.hpp"

namespace ff::imaging {
namespace {

constexpr Index kAuditFrames = 96;
constexpr Index kFolds = 4;
// The variance of the difference of two replicates, in that of a fit to all frames.
constexpr double kDifferenceVariance = 2.0 * kFolds / square(kFolds - 1);

constexpr Index kPasses = 3;
constexpr Index kMostIterations = 100;

struct Replicate {
  Image object;
  LightMap light;
  double unseen_misfit = 0, unseen_variance = 0;
};

// The squared misfit of the seen frames' mean amplitudes, scaled to each of the others.
double variance_of_unseen(const Scan& scan, const Eigen::ArrayXd& unseen) {
  const Frames frames = scan.recording->take(frames_in({0, scan.scene.frames()}));
  const auto read = [&](Index k) { return Scanner::read(scan.instrument->detector, frames, k); };
  RealImage sum = RealImage::Zero(scan.scene.rows(), scan.scene.cols());
  RealImage count = sum;
  for (Index k = 0; k < unseen.size(); ++k) {
    if (unseen[k] > 0) continue;
    const RealImage frame = read(k);
    sum += frame.max(0).sqrt();
    count += (frame >= 0).cast<double>();
  }
  const RealImage mean = sum / count.max(1);
  double variance = 0;
  for (Index k = 0; k < unseen.size(); ++k) {
    if (unseen[k] == 0) continue;
    const RealImage frame = read(k);
    const RealImage model = (frame >= 0).select(mean, 0);
    const RealImage amplitude = frame.max(0).sqrt();
    const double gain = (model * amplitude).sum() / (model.square().sum() + 1e-300);
    variance += (gain * model - amplitude).square().min(square(scan.style.limit)).sum();
  }
  return variance;
}

Replicate solve_without(Scan scan, const Eigen::ArrayXd& unseen, Monitor& monitor, Random random) {
  const Eigen::ArrayXd gain = scan.scene.gain;
  scan.scene.gain = gain * (1 - unseen);
  clear_object(scan);
  relax(scan, kPasses, false, random);
  Monitor side = monitor.aside(kMostIterations);
  bool settled = false;
  while (!settled && !side.halted())
    settled = refit(scan, {.object = true}, round_length(side), side);
  Replicate replicate{scan.scene.object, scan.scene.illumination()};
  scan.scene.gain = gain * unseen;
  scan.measure();
  replicate.unseen_misfit = scan.sums.misfit.sum();
  replicate.unseen_variance = variance_of_unseen(scan, unseen);
  return replicate;
}

// Gives an image the ramp, phase and scale of the reference.
void align(Image& image, const Image& reference, const LightMap& weight) {
  const RealImage w = weight.cast<double>();
  // The slope between neighbours is noisy; what is left of it is found from the phase itself.
  tilt(image, phase_slope(reference * image.conjugate(), weight));
  const Index rows = image.rows();
  const Index cols = image.cols();
  const RealImage y = Eigen::ArrayXd::LinSpaced(rows, 0, rows - 1).replicate(1, cols);
  const RealImage x = Eigen::ArrayXd::LinSpaced(cols, 0, cols - 1).transpose().replicate(rows, 1);
  for (int step = 0; step < 2; ++step) {
    image *= (w * image.conjugate() * reference).sum() / ((w * image.abs2()).sum() + 1e-300);
    const RealImage energy = w * image.abs2();
    const RealImage twist = w * (image.conjugate() * reference).imag();
    const auto slope_along = [&](const RealImage& place) {
      const RealImage centred = place - (energy * place).sum() / (energy.sum() + 1e-300);
      return (twist * centred).sum() / ((energy * centred.square()).sum() + 1e-300);
    };
    tilt(image, {slope_along(y), slope_along(x)});
  }
  image *= (w * image.conjugate() * reference).sum() / ((w * image.abs2()).sum() + 1e-300);
}

}  // namespace

Audit audit(const Scan& scan, Monitor& monitor, Random random) {
  // An image is alike all over, but a spectrum is not.
  const Index wanted = scan.instrument->is_fourier() ? scan.scene.frames() : kAuditFrames;
  const Scan middle = scan.subset(central_frames(scan.scene, scan.instrument->geometry, wanted));
  const Index count = middle.scene.frames();
  if (count < kFolds) return {};
  FrameList order = frames_in({0, count});
  random.shuffle(order);
  const Random streams[] = {random.fork(), random.fork()};
  Replicate replicates[2];
  side_by_side(2, [&](Index fold) {
    Eigen::ArrayXd unseen = Eigen::ArrayXd::Zero(count);
    for (Index i = fold; i < count; i += kFolds) unseen[order[i]] = 1;
    replicates[fold] = solve_without(middle, unseen, monitor, streams[fold]);
  });

  auto& [a, b] = replicates;
  const Image& fit = middle.scene.object;
  const LightMap lit = lit_field(a.light) * lit_field(b.light);
  align(a.object, fit, lit);
  align(b.object, fit, lit);
  const auto energy = [&](const auto& image) { return (lit.cast<double>() * image.abs2()).sum(); };
  const Image mean = (a.object + b.object) / 2;
  const Image noise = (a.object - b.object) / std::sqrt(kDifferenceVariance);
  Audit result;
  if (energy(fit) > 0) {
    result.error = std::min(1.0, std::sqrt((energy(noise) + energy(mean - fit)) / energy(fit)));
  }
  result.skill = 1 - (a.unseen_misfit + b.unseen_misfit + 1e-300) /
                         (a.unseen_variance + b.unseen_variance + 1e-300);
  result.halves[0] = (mean + noise) * lit.cast<double>();
  result.halves[1] = (mean - noise) * lit.cast<double>();
  return result;
}

// Frames are binned in cells as wide as the probe, and cells that touch are linked.
Index count_islands(const Scene& scene) {
  const LightMap power = scene.probe_power();
  const auto width = [&](const Eigen::ArrayXd& profile) {
    const Eigen::ArrayXd at = Eigen::ArrayXd::LinSpaced(profile.size(), 0, profile.size() - 1);
    const Eigen::ArrayXd share = profile / (profile.sum() + 1e-300);
    // A disc's diameter is four deviations.
    return std::max(1.0, 4 * std::sqrt((share * (at - (share * at).sum()).square()).sum()));
  };
  const double height = width(power.rowwise().sum().cast<double>());
  const double breadth = width(power.colwise().sum().transpose().cast<double>());
  std::set<std::pair<Index, Index>> cells;
  for (const Index k : scene.live_frames()) {
    const Point at = scene.corners.row(k) - scene.origin;
    cells.insert({Index(at[0] / height), Index(at[1] / breadth)});
  }
  Index islands = 0;
  for (; !cells.empty(); ++islands) {
    std::vector frontier = {cells.extract(cells.begin()).value()};
    while (!frontier.empty()) {
      const auto [row, col] = frontier.back();
      frontier.pop_back();
      for (Index around = 0; around < 9; ++around) {
        const std::pair next(row + around / 3 - 1, col + around % 3 - 1);
        if (cells.erase(next)) frontier.push_back(next);
      }
    }
  }
  return islands;
}

}  // namespace ff::imaging
