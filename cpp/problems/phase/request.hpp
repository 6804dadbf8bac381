// Recovering x from |A x|, where x may be several vectors whose intensities add.
#pragma once

#include "operators/operator.hpp"
#include "optimize/method.hpp"
#include "problems/signal_result.hpp"

namespace ff {

enum class Noise { kAuto, kAmplitude, kGaussian, kPoisson };

// What is known of the signal beforehand.
struct Prior {
  Index rank = 1;
  Vector free = {};      // by real component of a vector: 1 where it is unknown. May be empty.
  Index symmetries = 0;  // continuous ones, such as a global phase
  bool nonnegative = false;
  Index sparsity = 0;          // 0 for none
  bool rank_is_given = false;  // by the user; otherwise rank 2 is a complex signal under a real A
};

struct PhaseRequest {
  Index count = 1;               // signals; the arrays below hold one after another
  const double* data = nullptr;  // NaN where missing
  bool intensities = true;
  std::optional<double> background = 0;  // of the intensities; fitted if not given
  Prior prior = {};

  Noise noise = Noise::kAuto;
  Method method = {};
  Start start = Start::kAuto;
  const double* init = nullptr;
  const double* spectral_weights = nullptr;  // pre-processed data, for the start of a named method
  Controls controls = {};
};

std::vector<SignalResult> retrieve_phase(const Operator& op, const PhaseRequest& request);

}  // namespace ff
