// The stages of the automatic descent, and what it remembers of a squeeze and of a trial.
#pragma once

#include "problems/robust/trend.hpp"

namespace ff::robust {

// Many outliers in a line, or in all, can pass for noise. Residuals are then clipped ever tighter
// for a while, which fits medians (a continuation in Huber's loss); if they were outliers, the
// misfit collapses.
struct Squeeze {
  static constexpr double kFirst = 3, kTightest = 1.25, kTightening = 0.75;  // limits, in levels

  bool of_all = false;  // or for the sake of a few lines
  Index rank = -1;      // at its start, as are the next two
  double level = 0, mean_level = 0;
  double limit = kFirst;
  int calm = 0;

  // It ends when it stops paying, or has paid: clipping is slow once the outliers stand clear.
  bool is_over(const MisfitTrend& trend) {
    constexpr double kCalmFall = 0.03, kCollapse = 0.02;
    constexpr int kCalmPasses = 3;
    calm = trend.fall() < kCalmFall ? calm + 1 : 0;
    return calm >= kCalmPasses || trend.is_stuck() || trend.mean_level() < kCollapse * mean_level;
  }
};

// A spare component can latch on to some outliers and fit them exactly. So an exact fit is tried
// again without its most concentrated component, and this is the fit to go back to.
struct Trial {
  // The product of the two kurtoses that calls for a trial; normal factors give 9.
  static constexpr double kConcentrated = 20;
  // It fails if it keeps under this share of the entries, or stalls at this share of the component.
  static constexpr double kLeastKept = 0.97, kStalledLevel = 0.02;

  Matrix left, right;
  Limits limits;
  double kept, component_size;
};

enum class Stage {
  kGuessedLimits,   // the first pass
  kMeasuredLimits,  // the first whose limits come from the data
  kNarrowing,       // limits that are wider than the misfit calls for
  kSeekingModes,    // limits that keep only the denser half of each line of a scene
  kTrimming,
  kSqueezing
};

}  // namespace ff::robust
