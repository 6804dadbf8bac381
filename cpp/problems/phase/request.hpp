// Recovering x from |A x|, where x may be several vectors whose intensities add.
#pragma once

#include "operators/operator.hpp"
#include "optimize/method.hpp"
#include "solve/verdict.hpp"

namespace ff {

enum class Noise { kAuto, kAmplitude, kGaussian, kPoisson };

struct PhaseRequest {
  Index count = 1;               // signals; the arrays below hold one after another
  const double* data = nullptr;  // NaN where missing
  bool intensities = true;

  Index rank = 1;
  Vector free;           // by real component of a vector: 1 where it is unknown. May be empty.
  Index symmetries = 0;  // continuous ones, such as a global phase
  bool nonnegative = false;
  Index sparsity = 0;           // 0 for none
  bool may_be_complex = false;  // x is taken as real only because A is

  Noise noise = Noise::kAuto;
  Method method;
  Start start = Start::kAuto;
  const double* init = nullptr;
  const double* spectral_weights = nullptr;  // pre-processed data, for the start of a named method
  Controls controls;
};

struct PhaseResult {
  Report report;
  Vector x;
  double error_estimate = 0;
  std::vector<Index> rejected;
};

std::vector<PhaseResult> retrieve_phase(const Operator& op, const PhaseRequest& request);

}  // namespace ff
