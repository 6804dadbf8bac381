// One far-field pattern, amplitude^2 = |fft(x)|^2 + background, and an estimate of its object.
// Both are in units in which the mean of the measured intensities is 1, so that |x| is about 1.
#pragma once

#include <optional>

#include "linalg/vectors.hpp"
#include "problems/single_pattern/grid.hpp"
#include "solve/census.hpp"

namespace ff::single_pattern {

// What the user measured and knows. The arrays have the grid's shape, without padding.
struct Request {
  const double* data = nullptr;  // NaN marks a gap
  bool intensities = true;       // or amplitudes
  bool centered = false;
  Values values = Values::kComplex;
  const bool* support = nullptr;          // null if it is to be found unaided
  std::optional<double> background = {};  // an intensity; fitted if not given
  const Complex* init = nullptr;
};

struct Estimate {
  std::vector<Index> support;  // places, in ascending order
  // The two parts of each of those pixels, and last the root of the background.
  Vector x = Vector::Zero(1);
  double misfit = 1;

  Index size() const { return std::ssize(support); }
  Complex value(Index k) const { return {x[2 * k], x[2 * k + 1]}; }
  double energy() const { return x.head(2 * size()).squaredNorm(); }
  double background() const { return square(x[2 * size()]); }
  void set_background(double background) { x[2 * size()] = std::sqrt(background); }

  // near = the object.
  template <class T>
  void place_in(Wave<T>& wave) const {
    wave.clear_near();
    for (Index k = 0; k < size(); ++k) wave.near_at(support[k]) = std::complex<T>(value(k));
  }
};

class Pattern {
 public:
  static constexpr double kGap = -1;

  Pattern(const Grid& grid, const Request& request);

  const Grid& grid;
  Values values;
  Mask allowed;     // the support that the user gave, or else the whole field
  bool is_bounded;  // whether the user gave one
  double unit = 0;  // the user's amplitude that is 1 here; 0 if the pattern is dark
  Index measured = 0;
  bool fits_background;
  double background = 0;  // as given, or else a first guess

  // At each place, with zero frequency at place 0; kGap where nothing was measured.
  const std::vector<double>& amplitudes() const { return twice_; }
  void set_amplitudes(std::vector<double> amplitudes);

  // far *= gain * (amplitude / model - less); see ModulusProjection.
  ModulusSums project(Wave<float>& wave, double background, double gain, double less) const;
  ModulusSums project(Wave<double>& wave, double background, double gain, double less) const;

  // The nearest value that a pixel may hold.
  Complex admissible(Complex value) const {
    if (values == Values::kComplex) return value;
    return values == Values::kReal ? value.real() : std::max(0.0, value.real());
  }
  // The admissible part of near, on that support.
  Estimate estimate(Wave<float>& wave, std::vector<Index> support, double background) const;
  // The share of the measured intensity that lies over a quarter of the detector from zero
  // frequency, along the axis where it is least.
  double outer_share() const;
  Census census(const Estimate& estimate) const;

 private:
  std::vector<double> twice_;
  std::vector<float> single_;
};

}  // namespace ff::single_pattern
