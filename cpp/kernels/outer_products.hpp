// Arguments of the kernels on sums of outer products.
#pragma once

#include <cstdint>

#include "runtime/index.hpp"

namespace ff {

constexpr Index kMaxAxes = 16;

// The factors of a slice are padded with zeros to a multiple of this many.
constexpr Index kFactorPadding = 8;

// Entries of a sum of outer products. The slices of all axes are numbered together, and each has
// `width` adjacent factors. Directions and adjoints are laid out as the factors are.
struct OuterProducts {
  Index axes, count;
  const std::int32_t* slices;  // `axes` for each entry
  const double* factors;
  Index width;
};

}  // namespace ff
