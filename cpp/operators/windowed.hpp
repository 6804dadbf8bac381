// The windowed operator, one frame at a time and in one core's cache:
//
//   wave[k, m] = propagate_k(window[k, m] * patch k of the object)
//
// `propagate` is a Fourier transform (the far field), or a transform, a transfer function and the
// inverse transform (the near field). With a window for each frame over the whole object this is
// coded diffraction (masks.hpp); with shared windows that move it is ptychography (scan.hpp).
#pragma once

#include <array>
#include <complex>
#include <type_traits>
#include <vector>

#include "kernels/storage.hpp"
#include "operators/fourier.hpp"
#include "runtime/buffer.hpp"

namespace ff {

// Planes, lines and entries a line, with leading ones for fewer dimensions.
using Shape = std::array<Index, 3>;

inline Index volume(const Shape& shape) { return shape[0] * shape[1] * shape[2]; }

// What lies between the object and the detector.
struct Optics {
  Shape detector;
  Fourier single, twice;  // `twice` may be empty if nothing is computed in double precision
  // Contiguous transfer functions of the detector's shape, or null for the far field.
  const std::complex<double>* transfer = nullptr;
  Index distances = 0;

  bool near_field() const { return transfer != nullptr; }
  Index pixels() const { return volume(detector); }
};

// A box within an array of interleaved complex numbers. Strides count real numbers, and may be 0.
template <class T>
struct Patch {
  T* data;
  Index line_stride;
  Index plane_stride = 0;

  T* line(Index plane, Index index) const {
    return data + plane * plane_stride + index * line_stride;
  }
  operator Patch<const T>() const
    requires(!std::is_const_v<T>)
  {
    return {data, line_stride, plane_stride};
  }
};

template <class T>
Patch<T> contiguous(T* data, const Shape& shape) {
  return {data, 2 * shape[2], 2 * shape[1] * shape[2]};
}

// Where `Windowed::collect` adds its terms.
template <class T>
struct Collector {
  Patch<T> sum;
  bool fresh = false;  // overwrite instead of adding
  T* power = nullptr;  // if given, laid out as `sum`: gets weight |window|^2 in both parts
  double weight = 1;
};

// The waves of one frame, for one task.
template <class T>
struct Waves {
  Buffer<T> near, far;  // `far` holds them one after another; `near` holds the one in transit
};

// Each step uses the whole team if it is called outside a parallel loop.
template <class T>
class Windowed {
 public:
  // Windows have the shape `window`, and are padded with zeros to the detector's.
  Windowed(const Optics& optics, const Shape& window);

  const Fourier& fourier() const { return fourier_; }
  // Real numbers in one wave, padding included: a whole number of pairs of vectors.
  Index wave_size() const { return wave_size_; }
  Patch<T> as_patch(T* wave) const;
  T* far(Waves<T>& waves, Index wave) const { return waves.far.data() + wave * wave_size_; }
  void reserve(Waves<T>& waves, Index count) const;

  // near = gain * window * patch. Both may be wider than T.
  template <class W, class X>
  void illuminate(Patch<const W> window, double gain, Patch<const X> patch, T* near) const;
  // sum += gain * conj(window) * near: the adjoint of `illuminate` in either of its factors.
  template <class W>
  void collect(Patch<const W> window, double gain, const T* near, const Collector<T>& into) const;

  // A unitary map times the root of the number of pixels, and its adjoint; both overwrite their
  // input. `transfer` is laid out as a wave, or null for the far field.
  // In the near field `spectrum`, if given, receives the transform of `near`.
  void propagate(const T* transfer, T* near, T* far, T* spectrum = nullptr) const;
  void propagate_back(const T* transfer, T* far, T* near) const;
  // All of `propagate_back` in the near field but its last transform, from `far` to `far`.
  void filter_back(const T* transfer, T* far, T* scratch) const;
  // The optics' own transfer function for that distance, or null.
  const T* transfer(Index distance) const;

 private:
  Shape window_, detector_;
  Fourier fourier_;
  Index wave_size_;
  Buffer<T> transfers_;
};

}  // namespace ff
