#include "problems/ptychography/probes.hpp"

#include <numbers>

#include "operators/shift.hpp"
#include "problems/ptychography/gauge.hpp"

namespace ff::imaging {
namespace {

using std::numbers::pi;

// Widths as shares of the window. Descent finds the probe from within about a quarter of its own.
constexpr double kDefocusedWidths[] = {0.12, 0.22, 0.33, 0.46, 0.62, 0.82};
constexpr double kPinholeWidths[] = {0.25, 0.4, 0.6};
constexpr double kDiffuserWidth = 0.5;
constexpr int kDiffuserProjections = 10;
// A new mode takes its power from the others only slowly, so it starts with a good share. It is
// mostly a slope across the first mode, as the second mode of a partly coherent beam is.
constexpr double kNewModePower = 0.12;
constexpr double kNewModeCurve = 0.2;

RealImage outer_sum(const Eigen::ArrayXd& down, const Eigen::ArrayXd& across) {
  return down.replicate(1, across.size()) + across.transpose().replicate(down.size(), 1);
}

Image with_phase(const RealImage& modulus, const RealImage& phase) {
  return modulus.binaryExpr(phase, [](double r, double angle) { return std::polar(r, angle); });
}

// The beam along one axis of the detector.
struct Profile {
  Eigen::ArrayXd distance;  // from its centroid, in pixels
  double radius;            // of a disc with the same median distance
  Index centroid;
};

Profile profile_of(const Eigen::ArrayXd& light) {
  const Index size = light.size();
  Complex moment = 0;
  for (Index i = 0; i < size; ++i) moment += std::polar(light[i], 2 * pi * i / size);
  Profile profile{Eigen::ArrayXd(size), 0, std::lround(std::arg(moment) * size / (2 * pi))};
  for (Index i = 0; i < size; ++i)
    profile.distance[i] = signed_frequency(i, profile.centroid, size);
  // Half of a disc's light lies within 0.404 radii of a line through its middle.
  double half_width = 0;
  while ((profile.distance.abs() <= half_width).select(light, 0).sum() < light.sum() / 2) {
    ++half_width;
  }
  profile.radius = std::max(1.0, half_width / 0.404);
  return profile;
}

// A lens of the pattern's aperture, out of focus by as much as spreads its light over `width`.
Image defocused(const Scanner& scanner, const RealImage& modulus, const Profile& down,
                const Profile& across, double width) {
  // Light at a phase slope of s radians a detector pixel lands s / (2 pi) windows off the axis.
  // Either the detector's pixels are square or the object's are: the beam is rounder in those.
  const double elongation = across.radius / down.radius;
  const double aspect = double(modulus.cols()) / modulus.rows();
  const double stretch =
      std::abs(std::log(elongation / aspect)) < std::abs(std::log(elongation)) ? aspect : 1;
  const double radius = std::sqrt(down.radius * across.radius / stretch);
  const RealImage bowl = outer_sum(down.distance.square(), (across.distance / stretch).square());
  const auto to_middle = [](const Profile& profile) -> Eigen::ArrayXd {
    const Index size = profile.distance.size();
    return -2 * pi * (size / 2) / size * profile.distance;
  };
  const RealImage phase =
      pi * width / (2 * radius) * bowl + outer_sum(to_middle(down), to_middle(across));
  return scanner.propagate(with_phase(modulus, phase), true);
}

RealImage disc(Index rows, Index cols, double width) {
  const auto squares = [](Index size) -> Eigen::ArrayXd {
    return (Eigen::ArrayXd::LinSpaced(size, 0, size - 1) - size / 2).square();
  };
  const double radius = width * std::min(rows, cols) / 2;
  return (radius + 0.5 - outer_sum(squares(rows), squares(cols)).sqrt()).max(0).min(1);
}

// Speckle that fills a disc and has about the pattern's spectrum, by alternating projections.
Image diffused(const Scanner& scanner, const RealImage& modulus, Random& random) {
  const RealImage stop = disc(modulus.rows(), modulus.cols(), kDiffuserWidth);
  Image probe(modulus.rows(), modulus.cols());
  random.fill_normal(reinterpret_cast<double*>(probe.data()), 2 * probe.size());
  for (int i = 0; i < kDiffuserProjections; ++i) {
    const Image far = scanner.propagate(probe, false);
    probe = stop * scanner.propagate(far * (modulus / (far.abs2().sqrt() + 1e-30)), true);
  }
  return probe;
}

// The derivative in the direction of `angle`, by central differences that wrap around.
Image derivative(const Image& wave, double angle) {
  const Index rows = wave.rows();
  const Index cols = wave.cols();
  const double down = std::cos(angle) / 2;
  const double across = std::sin(angle) / 2;
  Image result(rows, cols);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < cols; ++j) {
      result(i, j) = down * (wave((i + 1) % rows, j) - wave((i + rows - 1) % rows, j)) +
                     across * (wave(i, (j + 1) % cols) - wave(i, (j + cols - 1) % cols));
    }
  }
  return result;
}

}  // namespace

std::vector<Image> guess_probes(const Instrument& instrument, const RealImage& pattern,
                                Random& random) {
  const Scanner& scanner = instrument.scanner;
  const RealImage modulus = pattern.sqrt();
  if (instrument.geometry == Geometry::kNearField) {
    return {scanner.propagate(modulus.cast<Complex>(), true)};
  }
  const Profile down = profile_of(pattern.rowwise().sum());
  const Profile across = profile_of(pattern.colwise().sum().transpose());
  std::vector<Image> probes = {defocused(scanner, modulus, down, across, 0)};
  for (const double width : kDefocusedWidths) {
    probes.push_back(defocused(scanner, modulus, down, across, width));
    probes.push_back(defocused(scanner, modulus, down, across, -width));
  }
  for (const double width : kPinholeWidths) {
    probes.push_back(with_carrier(disc(pattern.rows(), pattern.cols(), width).cast<Complex>(),
                                  pattern.rows(), {down.centroid, across.centroid}));
  }
  probes.push_back(diffused(scanner, modulus, random));
  for (Image& probe : probes) probe *= std::sqrt(pattern.sum() / (probe.abs2().sum() + 1e-300));
  return probes;
}

Image with_another_mode(const Scene& scene, Random& random) {
  // A random quadratic has a part along each of the low modes of a partly coherent beam.
  const auto draw = [&] {
    const double real = random.normal();
    return Complex(real, random.normal());
  };
  const Complex c[] = {draw(), draw(), draw(), draw(), draw()};
  Image mode = scene.mode(0);
  for (Index i = 0; i < scene.rows(); ++i) {
    for (Index j = 0; j < scene.cols(); ++j) {
      const double y = 4.0 * i / scene.rows() - 2;
      const double x = 4.0 * j / scene.cols() - 2;
      mode(i, j) *= y * (c[0] + kNewModeCurve * y * c[1]) +
                    x * (c[2] + kNewModeCurve * (x * c[3] + y * c[4]));
    }
  }
  for (Index m = 0; m < scene.modes(); ++m) {
    const auto other = scene.mode(m);
    mode -= other * ((other.conjugate() * mode).sum() / (other.abs2().sum() + 1e-300));
  }
  mode *= std::sqrt(kNewModePower * scene.probe.abs2().sum() / (mode.abs2().sum() + 1e-300));
  Image probe(scene.probe.rows() + scene.rows(), scene.cols());
  probe << scene.probe, mode;
  // The modes together keep their brightness at each pixel.
  const RealImage power = scene.probe_power().cast<double>();
  probe *= (power / (power + mode.abs2() + 1e-300)).sqrt().replicate(scene.modes() + 1, 1);
  return probe;
}

// A wave p that shakes by d is, to second order, the mixture of p + d^2 p'' / 2 and d p'.
Image with_shaking(const Scene& scene, double angle, double share) {
  const Image first = scene.mode(0);
  const Image slope = derivative(first, angle);
  const double variance = share * first.abs2().sum() / (slope.abs2().sum() + 1e-300);
  Image probe(scene.probe.rows() + scene.rows(), scene.cols());
  probe << scene.probe, std::sqrt(variance) * slope;
  probe.topRows(scene.rows()) += variance / 2 * derivative(slope, angle);
  return probe;
}

}  // namespace ff::imaging
