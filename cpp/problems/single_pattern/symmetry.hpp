// What no pattern can tell: a shift of the object, its global phase, and the twin image
// conj(x(-r)).
#pragma once

#include "problems/single_pattern/pattern.hpp"

namespace ff::single_pattern {

// Moves other objects onto one, by the best phase, twin and shift, which may be fractional.
class Registration {
 public:
  using Spectrum = std::vector<std::complex<float>>;

  Registration(const Grid& grid, const Estimate& home);

  // The transform of the moved object. Several threads may call these at once.
  Spectrum align(const Estimate& other) const;
  // Relative to home, and good to about 1e-6.
  double distance(const Estimate& other) const;

 private:
  const Grid& grid_;
  Spectrum home_;
};

// The whole shift that brings the object's centre of mass to the middle of the field.
Position centring_shift(const Grid& grid, const Estimate& estimate);

}  // namespace ff::single_pattern
