// The pointwise steps of a scan: reading a frame, its loss, shifts by fractions of a pixel.
#include <limits>

#include "kernels/complex.hpp"
#include "kernels/table.hpp"

namespace ff {
namespace {

using namespace simd;
using namespace imaging;

template <class S>
FF_INLINE bool is_measured(S value) {
  constexpr S largest = std::numeric_limits<S>::max();
  if constexpr (std::is_integral_v<S>) {
    return value < largest;
  } else {
    return std::abs(value) < largest;
  }
}

template <class S, class T>
Light load_frame(const RawFrame& frame, T* __restrict image, Index pitch) {
  using Wide = std::conditional_t<std::is_same_v<S, double>, double, T>;
  const Wide scale = Wide(frame.scale);
  const Index cols = frame.cols;
  for (Index row = 0; row < frame.rows; ++row) {
    const S* values = static_cast<const S*>(frame.values) + row * cols;
    const std::uint8_t* observed = frame.observed + row * cols;
    const std::uint8_t* valid = frame.valid + row * cols;
#pragma omp simd
    for (Index j = 0; j < cols; ++j) {
      const Wide value = scale * Wide(values[j]);
      const bool seen = is_measured(values[j]) & (observed[j] != 0) & (valid[j] != 0);
      const T positive = T(value > 0 ? value : 0);
      image[row * pitch + j] = seen ? positive : T(kGap);
    }
  }
  Vec<T> total{}, pixels{};
  for_each_vector<T>(frame.rows * pitch, [&](Index j, auto lanes) FF_INLINE_LAMBDA {
    const Vec<T> value = load<T>(image + j, lanes);
    total += max(value, Vec<T>{});
    pixels += value >= 0 ? ones<T>(lanes) : Vec<T>{};
  });
  return {sum(total), sum(pixels)};
}

template <class T>
Detected detect(const Detection<T>& detection) {
  using V = Vec<T>;
  constexpr int kWidth = kLanes<T>;
  constexpr T kDark = T(1e-24);  // keeps a ratio finite; intensities have a mean of about 1
  const Detection<T> d = detection;
  const V limit = broadcast(T(d.limit));
  V loss{}, misfit{}, log_slope{};
  for (Index j = 0; j < d.size; j += kWidth) {
    V low{}, high{};
    for (Index m = 0; m < d.modes; ++m) {
      const T* wave = d.waves + 2 * (m * d.size + j);
      low += load<T>(wave) * load<T>(wave);
      high += load<T>(wave + kWidth) * load<T>(wave + kWidth);
    }
    const V coherent = fold(low, high);
    const V haze = load<T>(d.haze + j);
    const V model = coherent + haze * haze;
    if (d.prediction) store(d.prediction + j, model);
    const V y = load<T>(d.intensity + j);
    const V a = sqrt(model + kDark);
    const V residual = y >= 0 ? a - sqrt(abs(y)) : V{};
    const V clipped = max(min(residual, limit), -limit);
    const V slope = clipped / a;
    loss += clipped * (residual - T(0.5) * clipped);
    misfit += clipped * clipped;
    log_slope += slope * coherent;
    if (d.haze_gradient) store(d.haze_gradient + j, load<T>(d.haze_gradient + j) + slope * haze);
    const V low_slope = shuffle<[](int i) { return i / 2; }>(slope, slope);
    const V high_slope = shuffle<[](int i) { return (kWidth + i) / 2; }>(slope, slope);
    for (Index m = 0; m < d.modes; ++m) {
      T* wave = d.waves + 2 * (m * d.size + j);
      store(wave, low_slope * load<T>(wave));
      store(wave + kWidth, high_slope * load<T>(wave + kWidth));
    }
  }
  return {sum(loss), sum(misfit), sum(log_slope)};
}

// One complex number in every pair of lanes.
template <class T>
FF_INLINE Vec<T> repeated(const T* number) {
  return shuffle<[](int i) { return i % 2 ? kLanes<T> + i : i; }>(broadcast(number[0]),
                                                                  broadcast(number[1]));
}

template <class T>
void apply_ramp(const Ramp<T>& given, const T* in, T* out) {
  const Ramp<T> ramp = given;
  for (Index row = 0; row < ramp.rows; ++row) {
    const Vec<T> down = repeated(ramp.down + 2 * row);
    const Index start = 2 * row * ramp.pitch;
    for (Index j = 0; j < 2 * ramp.pitch; j += kLanes<T>) {
      const Vec<T> phasor = times<1>(down, load<T>(ramp.across + j));
      store(out + start + j, times<1>(phasor, load<T>(in + start + j)));
    }
  }
}

template <class T>
Moments undo_ramp(const Ramp<T>& given, const T* in, const T* spectrum, T* total) {
  const Ramp<T> ramp = given;
  Vec<T> down_moment{}, across_moment{};
  for (Index row = 0; row < ramp.rows; ++row) {
    const Vec<T> down = repeated(ramp.down + 2 * row);
    const Index start = 2 * row * ramp.pitch;
    Vec<T> line{};
    for (Index j = 0; j < 2 * ramp.pitch; j += kLanes<T>) {
      const Vec<T> phasor = times<1>(down, load<T>(ramp.across + j));
      const Vec<T> t = times<-1>(phasor, load<T>(in + start + j));
      if (total) store(total + start + j, load<T>(total + start + j) + t);
      const Vec<T> s = load<T>(spectrum + start + j);
      const Vec<T> cross = t * shuffle<other_part>(s, s);
      line += cross;
      across_moment += load<T>(ramp.column_frequency + j) * cross;
    }
    down_moment += ramp.row_frequency[row] * line;
  }
  return {sum(conjugate(down_moment)), sum(conjugate(across_moment))};
}

template <class T>
double peak_power(const T* patch, Index stride, Index rows, Index cols) {
  Vec<T> peak{};
  for (Index row = 0; row < rows; ++row) {
    for_each_vector<T>(2 * cols, [&](Index j, auto lanes) FF_INLINE_LAMBDA {
      const Vec<T> value = load<T>(patch + row * stride + j, lanes);
      const Vec<T> squares = value * value;
      peak = max(peak, squares + shuffle<other_part>(squares, squares));
    });
  }
  return largest(peak);
}

// ((1 + i u) / (1 - i u))^4 for u = phase / 8, and the derivative of its angle in the phase.
struct Phasor {
  double real, imaginary, rate;
};
FF_INLINE Phasor phasor_of(double phase) {
  const double u = phase / 8;
  const double rate = 1 / (1 + u * u);
  const double c1 = (1 - u * u) * rate, s1 = 2 * u * rate;
  const double c2 = c1 * c1 - s1 * s1, s2 = 2 * c1 * s1;
  return {c2 * c2 - s2 * s2, 2 * c2 * s2, rate};
}

void apply_turn(const Turn& given, double* object) {
  const Turn turn = given;
#pragma omp simd
  for (Index j = 0; j < turn.size; ++j) {
    const auto [c, s, rate] = phasor_of(turn.phase[j]);
    const double re = turn.scale[j] * turn.whitened[2 * j];
    const double im = turn.scale[j] * turn.whitened[2 * j + 1];
    object[2 * j] = c * re - s * im;
    object[2 * j + 1] = c * im + s * re;
  }
}

void pull_back_turn(const Turn& given, const double* gradient, double* of_whitened,
                    float* of_phase) {
  const Turn turn = given;
#pragma omp simd
  for (Index j = 0; j < turn.size; ++j) {
    const auto [c, s, rate] = phasor_of(turn.phase[j]);
    const double re = turn.scale[j] * (c * gradient[2 * j] + s * gradient[2 * j + 1]);
    const double im = turn.scale[j] * (c * gradient[2 * j + 1] - s * gradient[2 * j]);
    of_whitened[2 * j] = re;
    of_whitened[2 * j + 1] = im;
    of_phase[j] = float(rate * (turn.whitened[2 * j] * im - turn.whitened[2 * j + 1] * re));
  }
}

template <class T>
constexpr ScanKernels<T> kScanKernels = {
    .load = {load_frame<std::uint8_t, T>, load_frame<std::int8_t, T>, load_frame<std::uint16_t, T>,
             load_frame<std::int16_t, T>, load_frame<std::uint32_t, T>, load_frame<std::int32_t, T>,
             load_frame<std::uint64_t, T>, load_frame<std::int64_t, T>, load_frame<float, T>,
             load_frame<double, T>},
    .detect = detect<T>,
    .apply_ramp = apply_ramp<T>,
    .undo_ramp = undo_ramp<T>,
    .peak_power = peak_power<T>};

}  // namespace

void add_scan_kernels(Kernels& table) {
  table.single.scan = kScanKernels<float>;
  table.twice.scan = kScanKernels<double>;
  table.turn = {apply_turn, pull_back_turn};
}

}  // namespace ff
