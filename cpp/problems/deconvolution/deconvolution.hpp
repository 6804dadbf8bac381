// Blind deconvolution: y = (A x) circularly convolved with (B h).
#pragma once

#include "operators/fourier.hpp"
#include "operators/operator.hpp"
#include "optimize/method.hpp"
#include "problems/signal_result.hpp"

namespace ff {

// If the problem is complex, a real operator takes its vector as two: real parts, then imaginary.
struct DeconvolutionRequest {
  bool complex = false;
  Vector data;      // interleaved, with NaN where missing
  Fourier fourier;  // of the data's length, in double precision
  Method method;
  Start start = Start::kAuto;
  Vector x, h;  // a given start
  Controls controls;
};

SignalResult deconvolve(const Operator& a, const Operator& b, const DeconvolutionRequest& request);

}  // namespace ff
