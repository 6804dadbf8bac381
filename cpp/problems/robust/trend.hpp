// How the levels of the misfit have been moving: the one rule by which a descent stalls.
#pragma once

#include <utility>

#include "problems/robust/step.hpp"

namespace ff {

class MisfitTrend {
 public:
  void update(const Stepper& stepper) {
    const double ratio = stepper.level() / std::exchange(level_, stepper.level());
    fall_ = 1 - stepper.mean_level() / std::exchange(mean_, stepper.mean_level());
    const bool is_slow = ratio > 1 - kSlow && ratio < 1 / (1 - kSlow) && fall_ < kSlow;
    idle_ = is_slow ? idle_ + 1 : 0;
    is_steady_ = std::abs(ratio - 1) < kSteady && std::abs(fall_) < kSteady;
    mean_record_.update(mean_);
    worst_record_.update(stepper.worst_level());
  }

  // Something has been changed, which deserves time to act.
  void restart() {
    idle_ = 0;
    worst_record_ = {};
  }

  double mean_level() const { return mean_; }
  double fall() const { return fall_; }  // of the mean level, in the last pass

  bool is_steady() const { return is_steady_; }
  bool is_idle() const { return idle_ > 0; }
  bool has_stalled() const { return idle_ >= kPatience; }
  bool has_long_stalled() const { return idle_ >= 3 * kPatience; }
  bool worst_has_stalled() const { return worst_record_.age >= kPatience; }
  bool is_stuck() const { return mean_record_.age > kHopeless; }

 private:
  // Relative changes in a pass. A descent of the right rank gains 30% to 70%.
  static constexpr double kSlow = 0.2, kSteady = 0.01;
  // Passes: as many as a search takes, and more than any descent that was seen to recover.
  static constexpr int kPatience = 4, kHopeless = 150;

  // The passes since a value last fell well below its lowest.
  struct Record {
    static constexpr double kWellBelow = 0.95;
    double lowest = INFINITY;
    int age = 0;

    void update(double value) {
      age = value < kWellBelow * lowest ? 0 : age + 1;
      if (age == 0) lowest = value;
    }
  };

  double level_ = INFINITY, mean_ = INFINITY, fall_ = 0;
  int idle_ = 0;  // passes since one that gained much
  bool is_steady_ = false;
  Record mean_record_, worst_record_;
};

}  // namespace ff
