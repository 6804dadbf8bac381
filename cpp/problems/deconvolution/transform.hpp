// Between planar signals, real or complex, and their unitary spectra.
#pragma once

#include "linalg/vectors.hpp"
#include "operators/fourier.hpp"
#include "runtime/buffer.hpp"

namespace ff {

using Spectrum = Eigen::ArrayXcd;

class Transform {
 public:
  Transform(const Fourier& fourier, Index size, bool complex)
      : fourier_(fourier),
        size_(size),
        complex_(complex),
        near_(fourier.pitch),
        far_(fourier.pitch) {}

  // Of the signal times `factor`.
  Spectrum forward(const Vector& signal, double factor = 1) {
    auto near = Spectrum::Map(near_.data(), size_);
    near.real() = factor / std::sqrt(size_) * signal.head(size_);
    near.imag() = (complex_ ? factor / std::sqrt(size_) : 0) * signal.tail(size_);
    fourier_.forward(near_.data(), far_.data());
    return Spectrum::Map(far_.data(), size_);
  }

  template <class Expression>
  Vector backward(const Expression& spectrum, double factor = 1) {
    Spectrum::Map(far_.data(), size_) = spectrum;
    fourier_.backward(far_.data(), near_.data());
    const auto near = Spectrum::Map(near_.data(), size_);
    Vector signal(size_ * (complex_ ? 2 : 1));
    signal.head(size_) = factor / std::sqrt(size_) * near.real();
    if (complex_) signal.tail(size_) = factor / std::sqrt(size_) * near.imag();
    return signal;
  }

 private:
  Fourier fourier_;
  Index size_;
  bool complex_;
  Buffer<Complex> near_, far_;
};

}  // namespace ff
