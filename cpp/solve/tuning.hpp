// The constants of searches and rehearsals. "By the corpus" means chosen on bench/trust.py, as the
// round value that keeps wrong answers rare at the least cost in right ones and in passes.
#pragma once

#include "runtime/index.hpp"

namespace ff {

// A misfit within this many times the precision of a product is rounding.
constexpr double kRoundingMisfit = 5;

// Routine problems.

// From this many residuals the noise is known to about 10%.
constexpr double kAmpleSpare = 40;
// Above this many unknowns for each measurement, wrong minima can pass for noise. By the corpus.
constexpr double kAmpleCrowding = 0.45;
// L-BFGS brings a perturbed fit back in 8 to 25 iterations under Gaussian measurements.
constexpr Index kRoutineIterations = 30;
// A small problem is searched anyway, if its noise is over this share of the spurious noise.
constexpr double kComfortableShare = 0.4;

// The search.

// Under this share of `Census::spurious_noise`, no design has shown a wrong minimum. By the corpus.
constexpr double kBeyondAnyMinimum = 1e-3;
// Starts that must reach a minimum that its misfit cannot vouch for; more if the data are crowded.
constexpr int kRecurrences = 2;
constexpr int kCrowdedRecurrences = 4;
// Starts that should reach it, if they cost next to nothing. By the corpus.
constexpr int kWantedRecurrences = 6;
constexpr int kFewestStarts = 4;
constexpr int kMostStarts = 32;
// Minima within this relative distance count as one.
constexpr double kSameBasin = 0.1;
// So do those of about the same misfit within a multiple of it, as on a measured focal stack.
constexpr double kSameLevel = 1.03;
constexpr double kSplitting = 2;
constexpr double kWidestBasin = 0.7;
// A minimum that is less likely by this many deviations is no rival.
constexpr double kDecisiveDeficit = 3;
// A rival this many times farther than the local error is another answer, and no error bar can
// honestly cover both.
constexpr double kDistinctRival = 30;
// A rival that wins has rivals of its own.
constexpr int kRivalRounds = 3;

// Budgets, in multiplications: about a second for a search, and 10 ms for what is merely prudent.
constexpr double kSearchBudget = 6e9;
constexpr double kSpareBudget = 2e8;
constexpr double kWorkOfAnIteration = 3e4;  // what a pass costs beyond its products

// Perturbing and refitting.

// Relative sizes: the first tests the whole basin, and the others serve where that is narrow.
constexpr double kPerturbations[] = {0.4, 0.1, 0.02};
// A direction that the data do not see keeps a normal variate times 1 / sqrt(unknowns) of the
// perturbation. The fit is back once less than this share of that is left, which misses 0.3%.
constexpr double kLeftOver = 0.004;
// In double precision, predictions that agree to this are the same.
constexpr double kNoMisfit = 1e-12;
// A fit that stays away, and changes the predictions by this share of its distance, is as good.
constexpr double kFlat = 1e-6;
// The loss need not be quadratic, so a distance is scaled up to the noise by at most this.
constexpr double kMostExtrapolation = 5;
// In a single basin it is scaled all the way, which is Wald's error bar: where a link saturates,
// the loss is flat along some direction for ever.
constexpr double kMostConvexExtrapolation = 1e3;

// The jackknife.

// The share of the rows to drop, and of the spare ones: little enough to keep the conditioning.
constexpr double kDroppedShare = 0.15;
constexpr double kDroppedSpare = 0.25;
// Draws times dimensions that give the error to about 12%. Unless the problem is routine, the
// noise may lie in a few of them only.
constexpr double kJackknifeDimensions = 32;
constexpr double kFewDimensions = 4;
// Where a descent crawls, each step gains little though much of the distance is still to come.
constexpr double kRoutinePatience = 0.05;
constexpr double kRehearsalPatience = 0.002;
// An error of `kSeveralTimes` the estimate should have a chance under `kRareError`.
constexpr double kSeveralTimes = 4;
constexpr double kRareError = 0.003;
// The truth may be shorter than the fit by this many errors of its length. By the corpus.
constexpr double kLengthErrors = 1.75;
// Below this error that hardly matters, and a formula will do for a routine problem.
constexpr double kSmallError = 0.15;

// Held-out skill.

// Nonconvex fits to shuffled data explain up to 4.5 noise variances for each unknown. Held-out rows
// are consulted for any fit that does not clearly exceed that.
constexpr double kChancePerUnknown = 6;
constexpr double kChanceMargin = 30;
constexpr int kFolds = 8;
// The correlation of n unrelated pairs has a deviation of 1 / sqrt(n).
constexpr double kSkillDeviations = 3;

}  // namespace ff
