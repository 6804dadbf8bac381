// The periodic grid that a pattern and its object share, laid out as the Fourier plans want it.
#pragma once

#include "kernels/table.hpp"
#include "operators/windowed.hpp"

namespace ff::single_pattern {

// A pixel's index along each axis.
using Position = std::array<Index, 3>;

// One flag for each place of a grid.
using Mask = std::vector<std::uint8_t>;

inline std::vector<Index> places_in(const Mask& mask) {
  std::vector<Index> places;
  for (auto at = mask.begin(); (at = std::find(at, mask.end(), 1)) != mask.end(); ++at) {
    places.push_back(at - mask.begin());
  }
  return places;
}

// A pixel's "place" is its index in an array whose lines are padded to the plans' pitch, the same
// in both precisions, and whose planes are padded to an odd number of lines.
class Grid {
 public:
  explicit Grid(const Optics& optics)
      : shape(optics.detector), single_(optics.single), twice_(optics.twice) {}

  Shape shape;

  Index pixels() const { return volume(shape); }
  Index places() const { return round_up(shape[0] * lines() * single_.pitch, kPadding); }

  Index place(const Position& at) const {
    return (at[0] * lines() + at[1]) * single_.pitch + at[2];
  }
  Position position(Index place) const {
    const Index line = place / single_.pitch;
    return {line / lines(), line % lines(), place % single_.pitch};
  }
  // The index in an array without padding.
  Index flat(const Position& at) const { return (at[0] * shape[1] + at[1]) * shape[2] + at[2]; }

  // For a step of at most one period along each axis.
  Position moved(Position at, const Position& step) const {
    for (int axis = 0; axis < 3; ++axis) {
      at[axis] += step[axis];
      if (at[axis] < 0) at[axis] += shape[axis];
      if (at[axis] >= shape[axis]) at[axis] -= shape[axis];
    }
    return at;
  }
  // An index as a displacement or a frequency: from -side / 2 up.
  Index signed_index(int axis, Index index) const {
    return 2 * index < shape[axis] ? index : index - shape[axis];
  }

  // Calls body(position, place) for each pixel.
  template <class Body>
  void for_each(const Body& body) const {
    for (Index i = 0; i < shape[0]; ++i) {
      for (Index j = 0; j < shape[1]; ++j) {
        const Index first = place({i, j, 0});
        for (Index k = 0; k < shape[2]; ++k) body(Position{i, j, k}, first + k);
      }
    }
  }

  template <class T>
  const Fourier& fourier() const {
    return sizeof(T) == sizeof(float) ? single_ : twice_;
  }

 private:
  Index lines() const { return shape[1] | 1; }

  Fourier single_, twice_;
};

// A complex array on the grid and its unnormalised transform. Each transform spoils its source.
template <class T>
class Wave {
 public:
  explicit Wave(const Grid& grid)
      : near(2 * grid.places(), 0), far(2 * grid.places(), 0), fourier_(&grid.fourier<T>()) {}

  Buffer<T> near, far;  // interleaved

  std::complex<T>& near_at(Index place) { return entries(near)[place]; }
  std::complex<T>& far_at(Index place) { return entries(far)[place]; }
  void clear_near() { std::fill_n(near.data(), near.size(), T(0)); }
  void forward() { fourier_->forward(near.data(), far.data()); }
  void backward() { fourier_->backward(far.data(), near.data()); }

 private:
  static std::complex<T>* entries(Buffer<T>& parts) {
    return reinterpret_cast<std::complex<T>*>(parts.data());
  }

  const Fourier* fourier_;
};

// The square of the modulus; std::norm may go through the far slower std::abs.
template <class T>
T power(std::complex<T> z) {
  return z.real() * z.real() + z.imag() * z.imag();
}

}  // namespace ff::single_pattern
