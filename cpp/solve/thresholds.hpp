// The thresholds of `judge`, each with its derivation or what calibrated it.
#pragma once

namespace ff {

// At a relative error of 1 / sqrt(2), an answer holds as much error as signal.
constexpr double kLargestError = 0.7;

// A fit must predict unseen data better than a model of no signal does.
constexpr double kLeastSkill = 0;

// Users round the noise that they declare, so only a factor of two contradicts them.
constexpr double kDeclaredNoiseSlack = 2;

// With fewer measurements to spare, the variance of the noise is uncertain by over a third, and a
// penalised fit takes any structure for noise.
constexpr double kLeastSpareForNoise = 18;

}  // namespace ff
