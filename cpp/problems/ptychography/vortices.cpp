#include "problems/ptychography/vortices.hpp"

#include "problems/ptychography/gauge.hpp"

namespace ff::imaging {
namespace {

// Noise and sharp edges make opposite vortices this close, in pixels. They cancel farther out.
constexpr double kPairDistance = 4;
// With more than this the object is noise, or an absorber whose phase means nothing.
constexpr Index kMostVortices = 4000;
constexpr Index kMostLoneVortices = 200;

struct Vortex {
  Complex place;  // column + i row
  int charge;
};

// How often the step from a to b crosses the positive real axis anticlockwise.
int crossing(Complex a, Complex b) {
  if ((a.imag() < 0) == (b.imag() < 0)) return 0;
  const bool anticlockwise = a.real() * b.imag() > a.imag() * b.real();
  if (anticlockwise != (a.imag() < 0)) return 0;
  return anticlockwise ? 1 : -1;
}

std::vector<Vortex> find_vortices(const Image& image, const LightMap& lit) {
  std::vector<Vortex> found;
  for (Index i = 0; i + 1 < image.rows(); ++i) {
    for (Index j = 0; j + 1 < image.cols(); ++j) {
      if (lit(i, j) == 0) continue;
      const Complex ring[] = {image(i, j), image(i, j + 1), image(i + 1, j + 1), image(i + 1, j)};
      int charge = 0;
      for (int side = 0; side < 4; ++side) charge += crossing(ring[side], ring[(side + 1) % 4]);
      if (charge != 0) found.push_back({{j + 0.5, i + 0.5}, charge});
    }
  }
  return found;
}

void cancel_pairs(std::vector<Vortex>& vortices) {
  for (const double reach : {kPairDistance / 2, kPairDistance}) {
    for (Vortex& one : vortices) {
      for (Vortex& other : vortices) {
        if (one.charge * other.charge < 0 && std::norm(one.place - other.place) <= square(reach)) {
          one.charge = 0;
          other.charge = 0;
        }
      }
    }
  }
  std::erase_if(vortices, [](const Vortex& vortex) { return vortex.charge == 0; });
}

}  // namespace

std::optional<Image> without_vortices(const Scene& scene) {
  std::vector<Vortex> vortices = find_vortices(scene.object, lit_field(scene.illumination()));
  if (std::ssize(vortices) > kMostVortices) return std::nullopt;
  cancel_pairs(vortices);
  if (vortices.empty() || std::ssize(vortices) > kMostLoneVortices) return std::nullopt;
  Image object = scene.object;
  const Eigen::ArrayXd cols = Eigen::ArrayXd::LinSpaced(object.cols(), 0, object.cols() - 1);
  parallel_for(object.rows(), [&](Index i) {
    checkpoint();
    Eigen::ArrayXcd arm(cols.size());
    for (const Vortex& vortex : vortices) {
      arm.real() = cols - vortex.place.real();
      arm.imag() = -vortex.charge * (i - vortex.place.imag());
      object.row(i) *= (arm * arm.abs2().rsqrt()).transpose();
    }
  });
  return object;
}

}  // namespace ff::imaging
