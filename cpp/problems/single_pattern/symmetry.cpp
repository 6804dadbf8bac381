#include "problems/single_pattern/symmetry.hpp"

#include <cmath>
#include <numbers>

#include "runtime/team.hpp"

namespace ff::single_pattern {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

using Spectrum = Registration::Spectrum;
using Shift = std::array<double, 3>;
using Ramps = std::array<std::vector<Complex>, 3>;

// a * b, without the standard operator's checks for infinities.
template <class T>
std::complex<T> times(std::complex<T> a, std::complex<T> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

Spectrum spectrum_of(const Grid& grid, const Estimate& estimate, Wave<float>& wave) {
  estimate.place_in(wave);
  wave.forward();
  return {&wave.far_at(0), &wave.far_at(0) + grid.places()};
}

double angular_frequency(const Grid& grid, int axis, Index k) {
  return kTurn * grid.signed_index(axis, k) / grid.shape[axis];
}

Ramps ramps_of(const Grid& grid, const Shift& shift) {
  Ramps ramps;
  for (int axis = 0; axis < 3; ++axis) {
    for (Index k = 0; k < grid.shape[axis]; ++k) {
      ramps[axis].push_back(std::polar(1.0, angular_frequency(grid, axis, k) * shift[axis]));
    }
  }
  return ramps;
}

// The whole shift at which two objects overlap most, by cross-correlation.
Shift correlation_peak(const Grid& grid, const Spectrum& moving, const Spectrum& fixed,
                       Wave<float>& wave) {
  for (Index place = 0; place < grid.places(); ++place) {
    wave.far_at(place) = times(moving[place], std::conj(fixed[place]));
  }
  wave.backward();
  Shift peak{};
  float highest = 0;
  grid.for_each([&](const Position& at, Index place) {
    const float height = power(wave.near_at(place));
    if (height <= highest) return;
    highest = height;
    peak = {double(at[0]), double(at[1]), double(at[2])};
  });
  return peak;
}

// The overlap of two objects at some shift, with its first two derivatives along each axis.
struct Overlap {
  Complex value;
  std::array<Complex, 3> slope;
  std::array<std::array<Complex, 3>, 3> curvature;
};

Overlap overlap_at(const Grid& grid, const Spectrum& moving, const Spectrum& fixed,
                   const Shift& shift) {
  const Ramps ramps = ramps_of(grid, shift);
  std::vector<double> along_line(grid.shape[2]);
  for (Index k = 0; k < grid.shape[2]; ++k) along_line[k] = angular_frequency(grid, 2, k);
  Overlap overlap{};
  for (Index i = 0; i < grid.shape[0]; ++i) {
    for (Index j = 0; j < grid.shape[1]; ++j) {
      std::array<Complex, 3> moments{};  // of the line's terms, in its frequency
      const Index first = grid.place({i, j, 0});
      for (Index k = 0; k < grid.shape[2]; ++k) {
        const Complex cross = times(moving[first + k], std::conj(fixed[first + k]));
        const Complex term = times(cross, ramps[2][k]);
        moments[0] += term;
        moments[1] += along_line[k] * term;
        moments[2] += square(along_line[k]) * term;
      }
      for (Complex& moment : moments) moment *= ramps[0][i] * ramps[1][j];
      const Shift factor{angular_frequency(grid, 0, i), angular_frequency(grid, 1, j), 1};
      overlap.value += moments[0];
      for (int a = 0; a < 3; ++a) {
        overlap.slope[a] += Complex(0, factor[a]) * moments[a == 2];
        for (int b = 0; b < 3; ++b) {
          overlap.curvature[a][b] -= factor[a] * factor[b] * moments[(a == 2) + (b == 2)];
        }
      }
    }
  }
  return overlap;
}

// Newton's step towards the maximum of log |overlap|, by Gauss-Seidel, of half a pixel at most.
Shift newton_step(const Overlap& overlap) {
  constexpr int kSweeps = 20;
  const auto hessian = [&](int a, int b) {
    const Complex outer = overlap.slope[a] * overlap.slope[b] / overlap.value;
    return ((overlap.curvature[a][b] - outer) / overlap.value).real();
  };
  Shift step{};
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    for (int a = 0; a < 3; ++a) {
      if (!(hessian(a, a) < 0)) continue;
      double slope = (overlap.slope[a] / overlap.value).real();
      for (int b = 0; b < 3; ++b) slope += hessian(a, b) * step[b];
      step[a] = std::clamp(step[a] - slope / hessian(a, a), -0.5, 0.5);
    }
  }
  return step;
}

struct Match {
  Shift shift = {};
  Complex overlap = 0;
};

Match best_match(const Grid& grid, const Spectrum& moving, const Spectrum& fixed,
                 Wave<float>& wave) {
  constexpr int kNewtonSteps = 3;
  Shift shift = correlation_peak(grid, moving, fixed, wave);
  Match best;
  for (int count = 0; count < kNewtonSteps; ++count) {
    checkpoint();
    const Overlap overlap = overlap_at(grid, moving, fixed, shift);
    if (!(std::abs(overlap.value) > std::abs(best.overlap))) break;
    best = {shift, overlap.value};
    const Shift step = newton_step(overlap);
    for (int axis = 0; axis < 3; ++axis) shift[axis] += step[axis];
  }
  return best;
}

}  // namespace

Registration::Registration(const Grid& grid, const Estimate& home) : grid_(grid) {
  Wave<float> wave(grid);
  home_ = spectrum_of(grid, home, wave);
}

Spectrum Registration::align(const Estimate& other) const {
  Wave<float> wave(grid_);
  Spectrum moving = spectrum_of(grid_, other, wave);
  const auto turn_into_twin = [&] {
    for (std::complex<float>& value : moving) value = std::conj(value);
  };
  const Match direct = best_match(grid_, moving, home_, wave);
  turn_into_twin();
  Match match = best_match(grid_, moving, home_, wave);
  if (std::abs(direct.overlap) >= std::abs(match.overlap)) {
    turn_into_twin();
    match = direct;
  }
  Ramps ramps = ramps_of(grid_, match.shift);
  for (Complex& factor : ramps[0]) factor *= std::polar(1.0, -std::arg(match.overlap));
  grid_.for_each([&](const Position& at, Index place) {
    const Complex ramp = times(times(ramps[0][at[0]], ramps[1][at[1]]), ramps[2][at[2]]);
    moving[place] = times(moving[place], std::complex<float>(ramp));
  });
  return moving;
}

double Registration::distance(const Estimate& other) const {
  const Spectrum moved = align(other);
  double difference = 0;
  double energy = 0;
  for (Index place = 0; place < grid_.places(); ++place) {
    difference += power(moved[place] - home_[place]);
    energy += power(home_[place]);
  }
  return energy > 0 ? std::sqrt(difference / energy) : 1;
}

Position centring_shift(const Grid& grid, const Estimate& estimate) {
  Position shift{};
  for (int axis = 0; axis < 3; ++axis) {
    const Index side = grid.shape[axis];
    std::vector<double> mass(side);
    for (Index k = 0; k < estimate.size(); ++k) {
      mass[grid.position(estimate.support[k])[axis]] += std::abs(estimate.value(k));
    }
    // The field is periodic, so the centre is a mean of directions.
    Complex direction = 0;
    for (Index i = 0; i < side; ++i) direction += std::polar(mass[i], kTurn * i / side);
    shift[axis] = side / 2 - std::lround(std::arg(direction) / kTurn * side);
  }
  return shift;
}

}  // namespace ff::single_pattern
