// The local part of an attempt: descent on the squared misfit of the amplitudes,
//
//   mean over the measured pixels of (sqrt(|fft(x)|^2 + background) - amplitude)^2,
//
// in turn with revisions of the support and of whether there is a background.
#pragma once

#include "problems/single_pattern/pattern.hpp"
#include "solve/descend.hpp"

namespace ff::single_pattern {

// A descent stops at this misfit, or after this many steps, or when it has settled.
struct Reach {
  double misfit;
  Index steps;
};

class Refinement {
 public:
  // `wave` is scratch space.
  Refinement(const Pattern& pattern, Wave<float>& wave) : pattern_(pattern), wave_(wave) {}

  // Each of these brings the estimate's misfit up to date.

  // On the estimate's own support.
  void descend(Estimate& estimate, const Reach& reach);
  // Drops the pixels too faint to tell from the misfit, and adds those that would lower it enough.
  void revise_support(Estimate& estimate);
  // Keeps or introduces a background only if it explains much of the misfit.
  void revise_background(Estimate& estimate);
  void measure(Estimate& estimate);

  // The passes made since the last call.
  double take_passes() { return std::exchange(passes_, 0); }

 private:
  class Objective;

  Value evaluate(const Estimate& estimate, Vector* gradient);
  template <class T>
  Value evaluate_in(Wave<T>& wave, const Estimate& estimate, Vector* gradient);

  const Pattern& pattern_;
  Wave<float>& wave_;
  std::optional<Wave<double>> precise_;  // once single precision has become too rough
  double passes_ = 0;
};

}  // namespace ff::single_pattern
