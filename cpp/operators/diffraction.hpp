// Coded diffraction: (A x)[l] = FFT(mask[l] * x), padded with zeros to the detector's shape.
#pragma once

#include <array>
#include <memory>

#include "operators/dense.hpp"
#include "operators/fourier.hpp"

namespace ff {

struct Masks {
  const char* data;  // complex and contiguous
  Storage storage;
  Index count;
  std::array<Index, 3> shape, detector;  // with leading ones for fewer dimensions
  Fourier single, twice;                 // the double-precision plans only for double masks
};

std::unique_ptr<Operator> make_diffraction(const Masks& masks, Preparation preparation);

}  // namespace ff
