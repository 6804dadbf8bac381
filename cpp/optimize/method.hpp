// A named algorithm with its constants, as the user chose it.
#pragma once

#include <map>
#include <string>

#include "optimize/saddle.hpp"

namespace ff {

enum class Algorithm {
  kAuto,
  kWf,
  kTwf,
  kMedianTwf,
  kRwf,
  kMedianRwf,
  kTaf,
  kRaf,
  kSparta,
  kKaczmarz,
  kGs,
  kGd,
  kPerturbedGd,
  kTrustRegion,
  kRegularizedGd,
  kProjectedGd,
  kScaledGd,
  kAls,
  kVarpro
};

struct Method {
  Algorithm algorithm = Algorithm::kAuto;
  std::map<std::string, double> constants;  // by the names of the fields in methods.py
  bool has_default_step = true;

  bool automatic() const { return algorithm == Algorithm::kAuto; }
  double operator[](const char* key) const { return constants.at(key); }
};

enum class Start { kAuto, kSpectral, kRandom, kGiven };

// The rule for a method that needs nothing but the objective: perturbed descent, the trust region,
// or else gradient descent. `scales.step` is the unit of the method's own step.
inline StepRule smooth_rule(const Method& method, Objective objective, Scales scales,
                            Random random) {
  if (method.algorithm == Algorithm::kTrustRegion) {
    scales.step /= 10;
    return trust_region(std::move(objective), scales, method["radius"], random);
  }
  scales.step *= method["step"];
  if (method.algorithm == Algorithm::kPerturbedGd) {
    return perturbed_descent(std::move(objective), scales, method["radius"], method["momentum"],
                             random);
  }
  return gradient_descent(std::move(objective), scales.step);
}

}  // namespace ff
