#include "problems/ptychography/curvature.hpp"

namespace ff::imaging {
namespace {

constexpr double kVisibleShare = 0.5;
// Added to a curvature as a share of the typical one, so that what is barely lit moves little.
constexpr double kDamping = 0.03;
// Bounds the scaling up of a weak mode or a faint background, which soon leave their linear range.
constexpr double kLeastShare = 0.05;

constexpr Index kTestFrames = 12;
constexpr Index kTestPixels = 1 << 21;  // predicted at a time
// Of a test change, in radians or pixels: far above rounding, and still linear.
constexpr double kTestSize = 0.05;
// The splines of the first level, two pixels apart, are seen as well as single pixels are.
constexpr Index kFirstLevel = 1;
// The integral of a quadratic spline's square over its own integral, in two dimensions.
constexpr double kSplineEnergy = 0.55 * 0.55;

// Splines of several levels overlap, so each gets only a part of its own step. These two gave the
// fewest iterations on planted scans; a factor of three either way costs a third more.
constexpr double kLevelWeight = 0.3;
constexpr double kSplineDamping = 0.2;

// The value that the average photon meets.
template <class Array>
double typical(const Array& light) {
  return light.template cast<double>().square().sum() /
             (light.template cast<double>().sum() + 1e-300) +
         1e-30;
}

// Those frames, with their own predictions as data.
Scan self_consistent(const Scan& scan, const FrameList& chosen, bool whole_pixels) {
  Instrument& instrument = *scan.instrument;
  Scene scene = scan.scene.subset(chosen);
  if (whole_pixels) scene.offsets = 0;
  const Index pixels = scene.haze.size();
  Eigen::ArrayXf predicted(scene.frames() * pixels);
  instrument.scanner.predict(scene, instrument.detector, predicted.data());
  // In the user's units, which may be beyond the range of single precision.
  const auto values =
      std::make_shared<Eigen::ArrayXd>(widened(predicted) * (1 / instrument.detector.scale));
  Frames frames{Pixel::kF64, {}, {}, values};
  for (Index k = 0; k < scene.frames(); ++k) frames.values.push_back(values->data() + k * pixels);
  return {&instrument, in_memory(std::move(frames)), std::move(scene)};
}

// The share of a random change of phase, on the grid of that level, that the amplitudes see.
double visibility(Scan sample, const LightMap& energy, Index level, Random& random) {
  std::vector<Point> sides = {{energy.rows(), energy.cols()}};
  for (Index l = 0; l <= level; ++l) sides.push_back((sides.back() + 1) / 2 + 1);
  LightMap phase(sides.back()[0], sides.back()[1]);
  random.fill_normal(phase.data(), phase.size(), kTestSize);
  for (Index l = level; l >= 0; --l) phase = refined(phase, sides[l][0], sides[l][1]);
  sample.scene.object *= phase.unaryExpr([](float a) { return Complex(1 - a * a / 2, a); });
  return 2 * sample.measure() / ((energy * phase.square()).sum() + 1e-30);
}

}  // namespace

LightMap object_scales(const LightMap& light) {
  return (float(kVisibleShare) * (light + float(kDamping * typical(light)))).sqrt().inverse();
}

Pyramid smooth_phase_scales(const Scan& scan, const LightMap& light) {
  const Scene& scene = scan.scene;
  // The weight of a spectrum lies in its peak, which is not smooth.
  if (scan.instrument->is_fourier()) return {light.rows(), light.cols(), {0 * coarsened(light)}};
  const Scan sample =
      self_consistent(scan, central_frames(scene, Geometry::kFarField, kTestFrames), true);
  const LightMap sample_energy =
      sample.scene.illumination() * sample.scene.object.abs2().cast<float>();
  LightMap energy = light * scene.object.abs2().cast<float>();
  Random random(0);
  std::vector<LightMap> scales;
  double seen = kVisibleShare;
  for (Index level = 0; level == 0 || std::max(energy.rows(), energy.cols()) > 4; ++level) {
    energy = coarsened(energy);
    // Beyond the probe's size only the slope of the phase shows. That is also the fastest fall that
    // is trusted from one level to the next, short of a plane wave's in the near field.
    const bool measurable = (8 << level) <= std::min(scene.rows(), scene.cols());
    if (level >= kFirstLevel) {
      seen = measurable
                 ? std::clamp(visibility(sample, sample_energy, level, random), seen / 16, seen)
                 : seen / 4;
    }
    const double boost = kLevelWeight * (1 / seen - 1 / kVisibleShare) / kSplineEnergy;
    scales.push_back((float(boost) / (energy + float(kSplineDamping * typical(energy)))).sqrt());
  }
  return {light.rows(), light.cols(), std::move(scales)};
}

// Turning the phase of a pixel that carries a share f of a frame's light is like turning all others
// the other way, so only 1 - f of it shows. That matters where a spectrum's peak meets the pupil.
ProbeScales probe_scales(const Scan& scan) {
  const Scene& scene = scan.scene;
  const LightMap power = scene.object.abs2().cast<float>();
  const LightMap beam = scene.probe_power();
  LightMap light = LightMap::Zero(scene.rows(), scene.cols());
  LightMap hidden = light;
  for (const Index k : scene.live_frames()) {
    const auto seen = crop(power, scene.origin, scene.window(k));
    const float gain = float(square(scene.gain[k]));
    light += gain * seen;
    if (scan.instrument->is_fourier())
      hidden += gain * seen * (seen * beam / ((seen * beam).sum() + 1e-30f));
  }
  LightMap open = LightMap::Ones(scene.rows(), scene.cols());
  if (scan.instrument->aperture.size() > 0) open = scan.instrument->aperture;
  // The harmonic mean, which a few peaks do not raise.
  const float floor = float(kDamping) * open.sum() / (open / (light + 1e-20f)).sum();
  const auto scale_for = [&](const LightMap& curvature) -> RealImage {
    return (open / (float(kVisibleShare) * (curvature + floor + 1e-20f)).sqrt()).cast<double>();
  };
  const RealImage radial = scale_for(light);
  const RealImage tangential = scale_for((light - hidden).max(float(kDamping) * light));
  ProbeScales scales{scene.probe, scene.probe};
  for (Index m = 0; m < scene.modes(); ++m) {
    const RealImage modulus = scene.mode(m).abs2().sqrt();
    const double share = modulus.square().sum() / (beam.sum() + 1e-300);
    const Image direction = (modulus > 0).select(scene.mode(m) * modulus.inverse(), 1) /
                            std::sqrt(std::max(share, kLeastShare));
    scales.radial.middleRows(m * scene.rows(), scene.rows()) = radial * direction;
    scales.tangential.middleRows(m * scene.rows(), scene.rows()) =
        Complex(0, 1) * (tangential * direction);
  }
  return scales;
}

Positions position_scales(const Scan& scan) {
  const FrameList live = scan.scene.live_frames();
  const Index batches =
      std::min(std::ssize(live), ceil_div(std::ssize(live) * scan.scene.haze.size(), kTestPixels));
  Positions curvature = Positions::Zero(scan.scene.frames(), 2);
  for (Index batch = 0; batch < batches; ++batch) {
    const Range range = part_of(std::ssize(live), batch, batches);
    const FrameList frames(live.begin() + range.begin, live.begin() + range.end);
    Scan sample = self_consistent(scan, frames, false);
    for (int axis = 0; axis < 2; ++axis) {
      sample.scene.offsets.col(axis) += kTestSize;
      sample.measure();
      sample.scene.offsets.col(axis) -= kTestSize;
      curvature(frames, axis) = 2 * sample.sums.loss / square(kTestSize);
    }
  }
  std::vector<double> sums;
  for (const Index k : live) sums.push_back(curvature.row(k).sum());
  return (curvature + kDamping * median(sums) + 1e-20).rsqrt();
}

Eigen::ArrayXd log_gain_scales(const Scan& scan) {
  const Eigen::ArrayXd& light = scan.sums.light;
  return (light + kDamping * light.mean() + 1e-30).rsqrt();
}

RealImage haze_curvature(const Scan& scan) {
  const RealImage share = scan.scene.haze.square() / (scan.instrument->mean_frame + 1e-30);
  return double((scan.scene.gain != 0).count()) * share.max(kLeastShare).min(1);
}

}  // namespace ff::imaging
