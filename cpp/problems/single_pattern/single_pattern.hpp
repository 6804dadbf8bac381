// An isolated object from one oversampled far-field pattern.
//
// Miao, Sayre and Chapman, "Phase retrieval from the magnitude of the Fourier transforms of
// nonperiodic objects", Journal of the Optical Society of America A 15 (1998).
#pragma once

#include "problems/single_pattern/pattern.hpp"
#include "solve/verdict.hpp"

namespace ff::single_pattern {

// In the user's units.
struct Result {
  Report report;
  Vector x;  // complex, of the grid's shape; zero outside the support that was found
  double error = 1;
  double background = 0;
};

Result retrieve(const Optics& optics, const Request& request, const Controls& controls);

}  // namespace ff::single_pattern
