// Arguments of the matrix product in single precision.
#pragma once

#include "runtime/index.hpp"

namespace ff {

// out = a b, where b and out are row-major with `width` columns, a multiple of kPadding, and
// a(i, k) = a[i * row_stride + k * depth_stride].
struct PaddedProduct {
  Index rows, depth, width;
  const float* a;
  Index row_stride, depth_stride;
  const float* b;
  Index b_stride;
  float* out;
  Index out_stride;
};

}  // namespace ff
