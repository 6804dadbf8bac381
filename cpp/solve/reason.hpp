// Every reason for which an answer may be doubted.
#pragma once

namespace ff {

// X(enumerator, the name that `fit.reason` shows). Each has a message in messages.cpp, a row in
// docs/troubleshooting.md, and a test.
#define FF_REASONS(X)                                   \
  X(kTooFew, "too_few")                                 \
  X(kNoiseUnknown, "noise_unknown")                     \
  X(kNotPositive, "not_positive")                       \
  X(kGroups, "groups")                                  \
  X(kUndetermined, "undetermined")                      \
  X(kMoreNoiseThanDeclared, "more_noise_than_declared") \
  X(kAllNegative, "all_negative")                       \
  X(kSeparated, "separated")                            \
  X(kSaddle, "saddle")                                  \
  X(kAmplitudes, "amplitudes")                          \
  X(kIntensities, "intensities")                        \
  X(kComplexSignal, "complex_signal")                   \
  X(kHigherRank, "higher_rank")                         \
  X(kWrongPrior, "wrong_prior")                         \
  X(kCentered, "centered")                              \
  X(kNotCentered, "not_centered")                       \
  X(kNoBetterThanChance, "no_better_than_chance")       \
  X(kCrowded, "crowded")                                \
  X(kLocalMinimum, "local_minimum")                     \
  X(kTooManyOutliers, "too_many_outliers")              \
  X(kOutliersInMisfit, "outliers_in_misfit")            \
  X(kOutliersInPatch, "outliers_in_patch")              \
  X(kLineOfOutliers, "line_of_outliers")                \
  X(kComponentOfOneLine, "component_of_one_line")       \
  X(kNotUnique, "not_unique")                           \
  X(kTooNoisy, "too_noisy")

enum class Reason {
#define FF_ENUMERATOR(enumerator, name) enumerator,
  FF_REASONS(FF_ENUMERATOR)
#undef FF_ENUMERATOR
};

}  // namespace ff
