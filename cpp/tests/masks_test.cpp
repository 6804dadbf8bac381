// Masks, the far field and the near field against their matrices, with a plain Fourier transform.
#include "operators/masks.hpp"

#include <numbers>

#include "tests/harness.hpp"
#include "tests/reference.hpp"

namespace ff::test {
namespace {

constexpr Index kPitch = 8;  // beyond every line here, as in the plans of the package

Shape place_of(Index flat, const Shape& shape) {
  return {flat / (shape[1] * shape[2]), flat / shape[2] % shape[1], flat % shape[2]};
}

Index flat_of(const Shape& place, const Shape& shape, Index pitch) {
  return (place[0] * shape[1] + place[1]) * pitch + place[2];
}

// The discrete Fourier transform's matrix, with zero frequency first or in the middle.
Reference fourier_matrix(const Shape& shape, bool centered = false) {
  Reference matrix{volume(shape), volume(shape), true};
  for (Index i = 0; i < matrix.rows; ++i) {
    for (Index j = 0; j < matrix.cols; ++j) {
      const Shape frequency = place_of(i, shape), position = place_of(j, shape);
      double turns = 0;
      for (int axis = 0; axis < 3; ++axis) {
        const Index zero = centered ? shape[axis] / 2 : 0;
        turns += double((frequency[axis] - zero) * position[axis]) / shape[axis];
      }
      matrix(i, j) = std::polar(1.0, -2 * std::numbers::pi * turns);
    }
  }
  return matrix;
}

struct Plan {
  Shape shape;
  Reference matrix = fourier_matrix(shape);
  std::vector<Index> slots = {};  // of the entries in a padded array
};

template <class T, bool Backward>
void execute(void* description, void* in, void* out) {
  const Plan& plan = *static_cast<const Plan*>(description);
  for (Index i = 0; i < plan.matrix.rows; ++i) {
    Complex sum = 0;
    for (Index j = 0; j < plan.matrix.cols; ++j) {
      const Complex entry = Backward ? std::conj(plan.matrix(i, j)) : plan.matrix(i, j);
      sum += entry * Complex(static_cast<std::complex<T>*>(in)[plan.slots[j]]);
    }
    static_cast<std::complex<T>*>(out)[plan.slots[i]] = std::complex<T>(sum);
  }
}

template <class T>
Fourier transforms(Plan& plan) {
  return {{.whole = {execute<T, false>, &plan}}, {.whole = {execute<T, true>, &plan}}, kPitch};
}

// Values that single precision holds exactly.
std::vector<Complex> draw(Index size, Random& random) {
  std::vector<Complex> values(size);
  for (Complex& value : values) {
    value.real(random.below(9) - 4.5);
    value.imag(random.below(9) - 4.5);
  }
  return values;
}

// F^-1 diag(transfer) F.
Reference near_field_matrix(const Reference& fourier, const Complex* transfer) {
  Reference matrix{fourier.rows, fourier.cols, true};
  for (Index i = 0; i < matrix.rows; ++i) {
    for (Index j = 0; j < matrix.cols; ++j) {
      for (Index k = 0; k < matrix.rows; ++k)
        matrix(i, j) += std::conj(fourier(k, i)) * transfer[k] * fourier(k, j);
      matrix(i, j) /= double(matrix.rows);
    }
  }
  return matrix;
}

struct Setup {
  const char* name;
  Shape shape, detector;
  Index frames;
  bool masked, near_field, centered;
};

template <class T>
void check_setup(const Setup& setup, Storage storage) {
  const Case label(format("%s, storage %d", setup.name, int(storage)));
  const Index pixels = volume(setup.detector), cols = volume(setup.shape);
  Random random(2);
  std::vector<Complex> masks(setup.frames * cols, 1),
      transfer = draw(setup.frames * pixels, random);
  if (setup.masked) masks = draw(setup.frames * cols, random);
  for (Complex& entry : transfer) entry /= std::abs(entry);

  Reference matrix{setup.frames * pixels, cols, true};
  const Reference fourier = fourier_matrix(setup.detector, setup.centered);
  for (Index frame = 0; frame < setup.frames; ++frame) {
    const Reference optics =
        setup.near_field ? near_field_matrix(fourier, &transfer[frame * pixels]) : fourier;
    for (Index j = 0; j < cols; ++j) {
      const Index pixel = flat_of(place_of(j, setup.shape), setup.detector, setup.detector[2]);
      for (Index i = 0; i < pixels; ++i)
        matrix(frame * pixels + i, j) = optics(i, pixel) * masks[frame * cols + j];
    }
  }

  Plan plan{setup.detector};
  for (Index i = 0; i < pixels; ++i)
    plan.slots.push_back(flat_of(place_of(i, setup.detector), setup.detector, kPitch));
  const Optics optics{setup.detector, transforms<float>(plan), transforms<double>(plan),
                      setup.near_field ? transfer.data() : nullptr,
                      setup.near_field ? setup.frames : 0};
  const std::vector<std::complex<T>> stored(masks.begin(), masks.end());
  const auto op = make_masks({setup.masked ? stored.data() : nullptr, storage, setup.frames,
                              setup.shape, optics, setup.centered},
                             Preparation::kCompact);
  check_sweeps(*op, matrix, op->gain, 100 * op->precision);
  if (const Operator* coarse = op->coarse())
    check_sweeps(*coarse, matrix, op->gain, 10 * coarse->precision);
}

FF_TEST(windowed_operators_match_the_matrix) {
  const Setup setups[] = {// name, signal, detector, frames, masked, near field, centred
                          {"masks on a line", {1, 1, 7}, {1, 1, 7}, 4, true, false, false},
                          {"padded masks", {1, 2, 3}, {1, 3, 5}, 3, true, false, false},
                          {"centred masks on a volume", {2, 2, 3}, {2, 3, 4}, 2, true, false, true},
                          {"the far field", {1, 4, 5}, {1, 4, 5}, 1, false, false, false},
                          {"the near field", {1, 3, 4}, {1, 3, 4}, 2, false, true, false}};
  for (const Setup& setup : setups) {
    check_setup<double>(setup, kFloat64);
    if (setup.masked) check_setup<float>(setup, kFloat32);
  }
}

}  // namespace
}  // namespace ff::test
