// Fourier transforms and optics as Python holds them: the core's description, and what it points
// to.
#pragma once

#include "bindings/common.hpp"
#include "operators/windowed.hpp"

namespace ff {

struct HeldFourier {
  Fourier fourier;
  py::object owner;
};

struct HeldOptics {
  Optics optics;
  py::object owner;
};

}  // namespace ff
