#include "problems/ptychography/gauge.hpp"

#include <numbers>

#include "linalg/algebra.hpp"

namespace ff::imaging {
namespace {

void orthogonalize_modes(Scene& scene) {
  if (scene.modes() == 1) return;
  auto modes = MatrixOf<Complex>::Map(scene.probe.data(), scene.haze.size(), scene.modes());
  const auto eigen = Algebra<Complex>::hermitian_eigen(Algebra<Complex>::inner(modes, modes));
  modes = Algebra<Complex>::times(modes, eigen.vectors);
}

// The factor of modulus 1 that makes the largest entry positive.
Complex phase_to_undo(const Eigen::Ref<const Image>& image) {
  Index row = 0;
  Index col = 0;
  image.abs2().maxCoeff(&row, &col);
  return std::polar(1.0, -std::arg(image(row, col)));
}

// The ramp and the factor that make an image flat, as far as it is.
std::pair<Slope, Complex> flattening(Image image, const LightMap& weight) {
  const Slope slope = -phase_slope(image, weight);
  tilt(image, slope);
  const double power = (weight.cast<double>() * image.abs2()).sum() / weight.sum();
  if (!std::isnormal(power)) return {slope, 1};
  const Complex mean = (weight.cast<double>() * image).sum();
  return {slope, std::polar(1 / std::sqrt(power), -std::arg(mean))};
}

}  // namespace

Slope phase_slope(const Image& image, const LightMap& weight) {
  const Index rows = image.rows() - 1;
  const Index cols = image.cols() - 1;
  const auto here =
      image.topLeftCorner(rows, cols).conjugate() * weight.topLeftCorner(rows, cols).cast<double>();
  return {std::arg((here * image.bottomLeftCorner(rows, cols)).sum()),
          std::arg((here * image.topRightCorner(rows, cols)).sum())};
}

void tilt(Eigen::Ref<Image> image, const Slope& slope, Complex factor) {
  Eigen::Array<Complex, 1, Eigen::Dynamic> across(image.cols());
  for (Index j = 0; j < image.cols(); ++j) across[j] = factor * std::polar(1.0, slope[1] * j);
  for (Index i = 0; i < image.rows(); ++i) image.row(i) *= across * std::polar(1.0, slope[0] * i);
}

Image with_carrier(Image probe, Index rows, const Point& pixels) {
  tilt(probe, 2 * std::numbers::pi * pixels.cast<double>() / Slope(rows, probe.cols()));
  return probe;
}

LightMap lit_field(const LightMap& light) {
  const double typical = light.square().cast<double>().sum() / light.cast<double>().sum();
  return (light >= float(typical / 2)).cast<float>();
}

void fix_gauge(Scan& scan) {
  Scene& scene = scan.scene;
  orthogonalize_modes(scene);
  auto [slope, factor] = scan.instrument->is_fourier()
                             ? flattening(scene.mode(0), lit_field(scene.probe_power()))
                             : flattening(scene.object, lit_field(scene.illumination()));
  if (scan.instrument->is_fourier()) {
    slope = -slope;
    factor = 1.0 / factor;
  }
  tilt(scene.object, slope, factor);
  for (Index m = 0; m < scene.modes(); ++m) tilt(scene.mode(m), -slope, 1.0 / factor);
  // Each factor also has a phase of its own. That of a spectrum's peak is the image's mean phase.
  if (scan.instrument->is_fourier()) {
    scene.object *= phase_to_undo(scene.object);
  }
  for (Index m = scan.instrument->is_fourier(); m < scene.modes(); ++m) {
    scene.mode(m) *= phase_to_undo(scene.mode(m));
  }
}

}  // namespace ff::imaging
