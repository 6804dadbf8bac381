// The thresholds of `judge`, each with its derivation or what calibrated it.
#pragma once

namespace ff {

// At a relative error of 1 / sqrt(2), an answer holds as much error as signal.
constexpr double kLargestError = 0.7;

// With more unknowns for each measurement, starts agree on wrong minima that pass for noisy fits.
// By the corpus in bench/.
constexpr double kMostCrowding = 0.6;

// A fit must predict unseen data better than a model of no signal does.
constexpr double kLeastSkill = 0;

// A rival model is the right one if it leaves under this share of the noise. The further unknowns
// of a wrong one have been seen to absorb up to half, where the noise is uneven.
constexpr double kDecisiveNoiseRatio = 1.0 / 3;

// Between the two centrings of frames: uniform random pixels are 0.38 as rough as their alternating
// form, and white noise comes within five deviations of this only with under 100 entries.
constexpr double kDecisiveRoughness = 0.6;

// Users round the noise that they declare, so only a factor of two contradicts them.
constexpr double kDeclaredNoiseSlack = 2;

// With fewer measurements to spare, the variance of the noise is uncertain by over a third, and a
// penalised fit takes any structure for noise.
constexpr double kLeastSpareForNoise = 18;

// Past a half, the outliers could as well be the clean entries. The rest allows for the tails of
// the noise.
constexpr double kMostOutliers = 0.55;

// The published method sets aside twice the declared share of outliers; a little more is rounding.
constexpr double kDeclaredShareSlack = 2.1, kDeclaredShareMargin = 0.02;

// Trimmed normal noise gives at most 0.94; outliers that were let in give more.
constexpr double kLongestTails = 1.2;

// A component with these signs would lower the sum of absolute residuals in the patch.
constexpr double kMostCoherence = 0.25;

// A line of leverage 1 has a component to itself. Above this, the other lines together have a
// fiftieth of the say in it.
constexpr double kMostLeverage = 0.98;

}  // namespace ff
