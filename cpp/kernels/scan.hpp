// What the kernels of a scan (operators/scan.hpp) work on. Waves are whole arrays of interleaved
// complex numbers whose lines fill whole cache lines; images are laid out likewise, but real.
#pragma once

#include <cstdint>

#include "runtime/index.hpp"

namespace ff::imaging {

// The types that frames are read in, without a copy.
enum class Pixel { kU8, kI8, kU16, kI16, kU32, kI32, kU64, kI64, kF32, kF64, kCount };

// One frame, contiguous. NaN, infinity and an integer type's largest value mark gaps.
struct RawFrame {
  const void* values;
  const std::uint8_t* observed;  // of this frame
  const std::uint8_t* valid;     // of the detector
  Index rows, cols;
  double scale;
};

// An intensity in an image is never negative, so this can mark a gap.
constexpr double kGap = -1;

struct Light {
  double total = 0;
  double pixels = 0;  // that are not gaps
};

// The model a^2 = sum_m |wave[m]|^2 + haze^2 against the intensity b^2, with Huber's loss on a - b.
template <class T>
struct Detection {
  T* waves;  // rewritten to the loss's gradient
  Index modes;
  Index size;  // entries of a wave
  const T* intensity;
  const T* haze;
  double limit;      // the residual at which the loss turns from a parabola to a line
  T* haze_gradient;  // optional; added to
  T* prediction;     // optional; receives a^2
};

struct Detected {
  double loss;
  double misfit;     // sum (a - b)^2, with residuals clipped at the limit
  double log_slope;  // of the loss, in the logarithm of a factor on all waves
};

// The phase ramp down[row] * across[column], which shifts a wave by multiplying its spectrum.
template <class T>
struct Ramp {
  const T *down, *across;
  const T *row_frequency, *column_frequency;  // the second is repeated for both parts of an entry
  Index rows, pitch;
};

struct Moments {
  double down, across;
};

// object = scale * whitened * exp(i phase), for `size` pixels. The exponential is replaced by a
// rational function of modulus 1, which is as good a change of variables and far cheaper.
struct Turn {
  const double* whitened;
  const float *scale, *phase;
  Index size;
};

template <class T>
struct ScanKernels {
  // Writes scale * max(value, 0), or kGap, in lines `pitch` apart.
  Light (*load[int(Pixel::kCount)])(const RawFrame&, T* image, Index pitch);
  Detected (*detect)(const Detection<T>&);
  // out = ramp * in.
  void (*apply_ramp)(const Ramp<T>&, const T* in, T* out);
  // With t = conj(ramp) * in: sum += t unless `sum` is null. Returns the sums of
  // frequency * Im(conj(t) * spectrum).
  Moments (*undo_ramp)(const Ramp<T>&, const T* in, const T* spectrum, T* sum);
  // The largest squared modulus in `rows` lines of `cols` entries, `stride` real numbers apart.
  double (*peak_power)(const T* patch, Index stride, Index rows, Index cols);
};

struct TurnKernels {
  void (*apply)(const Turn&, double* object);
  // From the gradient in the object to those in `whitened` and `phase`.
  void (*pull_back)(const Turn&, const double* gradient, double* of_whitened, float* of_phase);
};

}  // namespace ff::imaging
