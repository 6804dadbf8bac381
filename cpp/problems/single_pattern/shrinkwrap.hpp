// The global part of an attempt: hybrid input-output, under a support that shrinks onto the object.
//
// Fienup, "Phase retrieval algorithms: a comparison", Applied Optics 21 (1982).
// Marchesini et al., "X-ray image reconstruction from a diffraction pattern alone", Physical Review
// B 68 (2003).
#pragma once

#include "problems/single_pattern/pattern.hpp"

namespace ff::single_pattern {

struct Schedule {
  int cycles;
  // The support is where the blurred modulus exceeds this share of the object's bright level.
  // At 0 it stays as it is.
  double cut;
};

class ShrinkWrap {
 public:
  static constexpr int kReflectionsPerCycle = 10;
  static constexpr int kPassesPerCycle = kReflectionsPerCycle + 1;  // with the blur

  // From random values, in the user's support or half the field. `wave` is scratch space.
  ShrinkWrap(const Pattern& pattern, Wave<float>& wave, Schedule schedule, Random random);
  // From an estimate, whose support stays as it is.
  ShrinkWrap(const Pattern& pattern, Wave<float>& wave, int cycles, const Estimate& estimate);

  bool finished() const { return cycle_ == schedule_.cycles; }
  // Some reflections, then a new support. Returns the estimate under the old one, whose misfit is
  // only a rough one.
  Estimate cycle();

 private:
  void project_on_data();
  void reflect();
  void blur_modulus(double width);
  void shrink_support();

  const Pattern& pattern_;
  const Grid& grid_;
  Wave<float>& wave_;
  Schedule schedule_;
  double background_;
  Mask support_;
  Buffer<float> iterate_;
  int cycle_ = 0;
};

}  // namespace ff::single_pattern
