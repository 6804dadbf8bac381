// Shifts of a periodic wave by fractions of a pixel, as phase ramps on its spectrum.
#pragma once

#include <numbers>

#include "kernels/scan.hpp"
#include "operators/scene.hpp"

namespace ff::imaging {

// Index i of a spectrum whose zero frequency lies at `center`, counted from there to either side.
inline Index signed_frequency(Index i, Index center, Index size) {
  return (i - center + size / 2 + size) % size - size / 2;
}

template <class T>
class Shift {
 public:
  void set_shape(const Point& sides, Index pitch, const Point& center) {
    sides_ = sides;
    center_ = center;
    pitch_ = pitch;
    phasors_[0].assign(sides[0], 0);
    phasors_[1].assign(pitch, 0);
    row_frequency_.resize(sides[0]);
    column_frequency_.assign(2 * pitch, 0);
    for (Index i = 0; i < sides[0]; ++i) row_frequency_[i] = T(angular_frequency(i, 0));
    for (Index j = 0; j < 2 * sides[1]; ++j) column_frequency_[j] = T(angular_frequency(j / 2, 1));
  }

  // Fills in exp(-i frequency * distance), from the lowest frequency up.
  void set_distance(double down, double across) {
    for (int axis = 0; axis < 2; ++axis) {
      const Index size = sides_[axis];
      const double angle = -2 * std::numbers::pi * (axis == 0 ? down : across) / size;
      const Complex step = std::polar(1.0, angle);
      Complex phasor = std::polar(1.0, -angle * (size / 2));
      Index i = (center_[axis] + size - size / 2) % size;
      for (Index done = 0; done < size; ++done) {
        phasors_[axis][i] = std::complex<T>(phasor);
        phasor *= step;
        i = i + 1 == size ? 0 : i + 1;
      }
    }
  }

  Ramp<T> ramp() const {
    return {.down = reinterpret_cast<const T*>(phasors_[0].data()),
            .across = reinterpret_cast<const T*>(phasors_[1].data()),
            .row_frequency = row_frequency_.data(),
            .column_frequency = column_frequency_.data(),
            .rows = sides_[0],
            .pitch = pitch_};
  }

 private:
  double angular_frequency(Index i, int axis) const {
    return 2 * std::numbers::pi * signed_frequency(i, center_[axis], sides_[axis]) / sides_[axis];
  }

  Point sides_, center_;
  Index pitch_ = 0;
  std::vector<std::complex<T>> phasors_[2];
  std::vector<T> row_frequency_, column_frequency_;
};

}  // namespace ff::imaging
