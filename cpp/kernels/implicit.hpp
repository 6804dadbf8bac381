// Arguments of the kernel for implicit feedback, which works in single precision.
#pragma once

#include "runtime/index.hpp"

namespace ff {

// For each row, steps of conjugate gradients on
//   loss(u) = u . (diagonal u) + sum over its entries of c (1 - u . v)^2 - (u . v)^2,
// where v is the factor of the entry's column and c = confidence * value. Values of 0 are skipped.
struct WeightedRows {
  Index width;  // of a factor; a multiple of kPadding
  const float* others;
  const float* diagonal;
  float confidence;
  int most_steps;
  float reduction;   // of the squared gradient, at which a row is left
  float relaxation;  // the change in the factors is multiplied by this
  float* factors;    // by row; read, then replaced
};

}  // namespace ff
