// The windowed operator with its windows at rest: (A x)[l] = propagate_l(mask[l] * x). That is
// coded diffraction; and with no masks, one far-field pattern or holograms at several distances.
#pragma once

#include <memory>

#include "operators/dense.hpp"
#include "operators/windowed.hpp"

namespace ff {

struct Masks {
  const void* data;  // complex and contiguous; null if all is open
  Storage storage;   // of the masks, and of the arithmetic
  Index count;       // of frames; in the near field, one for each distance
  Shape shape;       // of the signal
  Optics optics;
  bool centered = false;  // zero frequency lies in the middle of each frame
};

std::unique_ptr<Operator> make_masks(const Masks& masks, Preparation preparation);

// What an operator was made of, if it is one of these.
const Masks* masks_of(const Operator& op);

}  // namespace ff
