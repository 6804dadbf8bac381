#include "operators/windowed.hpp"

#include <cmath>

#include "kernels/table.hpp"
#include "runtime/team.hpp"

namespace ff {
namespace {

constexpr Index kPixelGrain = 1 << 13;  // pixels worth a task in a pointwise step

template <class T>
constexpr Storage kStorageOf = sizeof(T) == 4 ? kFloat32 : kFloat64;

// Calls body(plane, first line, number of lines) to cover a box.
template <class Body>
void for_each_band(const Shape& box, const Body& body) {
  parallel_ranges(box[0] * box[1], ceil_div(kPixelGrain, box[2]), [&](Range range) {
    for (Index at = range.begin; at < range.end;) {
      const Index line = at % box[1];
      const Index count = std::min(box[1] - line, range.end - at);
      body(at / box[1], line, count);
      at += count;
    }
  });
}

template <class T, class W, class X>
void modulate(const Shape& box, Patch<const W> window, double gain, Patch<const X> patch,
              Patch<T> product) {
  const auto kernel = kernels().in<T>().modulate[kStorageOf<W>][kStorageOf<X>];
  for_each_band(box, [&](Index plane, Index line, Index count) {
    kernel({window.line(plane, line), window.line_stride, count}, gain,
           {patch.line(plane, line), patch.line_stride, count},
           {product.line(plane, line), product.line_stride, count}, box[2]);
  });
}

template <class T, class W>
void demodulate(const Shape& box, Patch<const W> window, double gain, Patch<const T> wave,
                const Collector<T>& into) {
  const auto kernel = kernels().in<T>().demodulate[kStorageOf<W>];
  for_each_band(box, [&](Index plane, Index line, Index count) {
    T* sum = into.sum.line(plane, line);
    T* power = into.power ? into.power + (sum - into.sum.data) : nullptr;
    kernel({window.line(plane, line), window.line_stride, count}, gain,
           {wave.line(plane, line), wave.line_stride, count}, into.fresh,
           {sum, into.sum.line_stride, count}, power, into.weight, box[2]);
  });
}

}  // namespace

template <class T>
Windowed<T>::Windowed(const Optics& optics, const Shape& window)
    : window_(window),
      detector_(optics.detector),
      fourier_(sizeof(T) == 4 ? optics.single : optics.twice),
      wave_size_(2 * round_up(detector_[0] * detector_[1] * fourier_.pitch, kPadding)) {
  if (!optics.near_field()) return;
  transfers_ = Buffer<T>(optics.distances * wave_size_, 0);
  const double scale = 1 / std::sqrt(optics.pixels());
  const Index width = 2 * detector_[2];
  const double* source = reinterpret_cast<const double*>(optics.transfer);
  const Index lines = detector_[0] * detector_[1];
  for (Index line = 0; line < optics.distances * lines; ++line) {
    T* target = transfers_.data() + line / lines * wave_size_ + 2 * (line % lines) * fourier_.pitch;
    for (Index j = 0; j < width; ++j) target[j] = T(scale * source[line * width + j]);
  }
}

template <class T>
Patch<T> Windowed<T>::as_patch(T* wave) const {
  return {wave, 2 * fourier_.pitch, 2 * detector_[1] * fourier_.pitch};
}

template <class T>
void Windowed<T>::reserve(Waves<T>& waves, Index count) const {
  if (waves.far.size() >= count * wave_size_) return;
  waves.near = Buffer<T>(wave_size_, 0);
  waves.far = Buffer<T>(count * wave_size_, 0);
}

template <class T>
template <class W, class X>
void Windowed<T>::illuminate(Patch<const W> window, double gain, Patch<const X> patch,
                             T* near) const {
  if (window_ != detector_) std::fill_n(near, wave_size_, T(0));
  modulate(window_, window, gain, patch, as_patch(near));
}

template <class T>
template <class W>
void Windowed<T>::collect(Patch<const W> window, double gain, const T* near,
                          const Collector<T>& into) const {
  demodulate<T>(window_, window, gain, as_patch(const_cast<T*>(near)), into);
}

template <class T>
void Windowed<T>::propagate(const T* transfer, T* near, T* far, T* spectrum) const {
  if (!spectrum) spectrum = far;
  fourier_.forward(near, spectrum);
  if (!transfer) return;
  modulate<T, T, T>(detector_, as_patch(const_cast<T*>(transfer)), 1, as_patch(spectrum),
                    as_patch(near));
  fourier_.backward(near, far);
}

template <class T>
void Windowed<T>::propagate_back(const T* transfer, T* far, T* near) const {
  if (transfer) filter_back(transfer, far, near);
  fourier_.backward(far, near);
}

template <class T>
void Windowed<T>::filter_back(const T* transfer, T* far, T* scratch) const {
  fourier_.forward(far, scratch);
  demodulate<T, T>(detector_, as_patch(const_cast<T*>(transfer)), 1, as_patch(scratch),
                   {.sum = as_patch(far), .fresh = true});
}

template <class T>
const T* Windowed<T>::transfer(Index distance) const {
  return transfers_.empty() ? nullptr : transfers_.data() + distance * wave_size_;
}

template class Windowed<float>;
template class Windowed<double>;

#define FF_ILLUMINATE(T, W, X) \
  template void Windowed<T>::illuminate(Patch<const W>, double, Patch<const X>, T*) const
#define FF_COLLECT(T, W) \
  template void Windowed<T>::collect(Patch<const W>, double, const T*, const Collector<T>&) const
FF_ILLUMINATE(float, float, float);
FF_ILLUMINATE(float, float, double);
FF_ILLUMINATE(float, double, double);
FF_ILLUMINATE(double, double, double);
FF_COLLECT(float, float);
FF_COLLECT(float, double);
FF_COLLECT(double, double);

}  // namespace ff
