#include "problems/completion/completion.hpp"

#include <cmath>

#include "problems/completion/graph.hpp"

namespace ff {
namespace {

// Relative misfits: the least that sums in double precision reach, and one that is nearly exact.
constexpr double kLeastMisfit = 2e-15;
constexpr double kNearlyExact = 1e-7;

// The unknowns of the short side, over the entries that are left to check them, beyond which
// error bars that treat the lines one by one are too narrow by over a tenth.
constexpr double kLooseCoupling = 0.25;

// The tests of coupling read only the pattern, and so assume that no component lives on a few
// lines. With fewer numbers than this, measuring the coupling costs too little to rely on that.
constexpr double kSmallProblem = 5000;
// With this many records for each feature, the records fix the span, and it is not measured.
constexpr double kNarrow = 10;

// Lines with so few entries, if most have three times as many, are left out of the random walk.
// They would hold it up for a while, but they link nothing.
constexpr double kThinLine = 4;

// Lines with open directions keep a variance of up to this; see `least_ridge` in the kernel. It
// acts as a penalty, whose misfit is its square times the condition of a line.
constexpr double kRidgeVariance = 1e-11;
constexpr double kLineCondition = 1e3;

// With fewer entries a sweep takes a few milliseconds, and no shortcut is worth its error.
constexpr double kManyEntries = 5e5;
// Sums in single precision are good to about 1e-7 of the data's mean square. That is a thousandth
// of this noise, which is what the stopping rule resolves.
constexpr double kLeastSingleNoise = 1e-4;
constexpr double kLeastFallingNoise = 1e-6;
// With this share of the variance as noise, no entry removes most of a line's prior variance.
constexpr double kBulkNoise = 0.2;
// The mean square of a faint component, over the noise. The weakest that MovieLens supports
// are just above this.
constexpr double kFaint = 2e-3;

// An exact fit aims at no less than this share of `tol`, as at 1.06 entries a degree of freedom.
constexpr double kLeastSlack = 0.03;
// Roundings of the data that a nearly exact fit may leave.
constexpr double kNearlyExactRoundings = 10;
// A component is dying below this share of chance at any shape; in an exact fit, below this many
// squared misfits.
constexpr double kDyingShare = 0.01;
constexpr double kLostInMisfit = 100;

}  // namespace

bool Completion::allows_single(bool is_falling) const {
  const double mean_square = std::max(1.0, units.energy / samples.size());
  const double least = is_falling ? kLeastFallingNoise : kLeastSingleNoise;
  return samples.size() >= kManyEntries && model->noise > least * mean_square;
}

bool Completion::is_bulk() {
  return samples.size() >= kManyEntries && model->noise > kBulkNoise && mixes_quickly();
}

bool Completion::has_faded() { return model->weakest < kFaint * model->noise && is_bulk(); }

double Completion::exact_error() const {
  // The error over all entries exceeds that over the observed ones, the more so the fewer they are.
  const double slack =
      std::clamp(1 - std::sqrt(1 / coverage.oversampling(model->layout.rank)), kLeastSlack, 1.0);
  const bool is_ridge_left = model->variance > kLineCondition * model->squared_error;
  const double ridge =
      is_ridge_left ? std::min(kRidgeVariance, model->variance / samples.size()) : 0;
  return std::max({square(request.controls.tol * slack) * samples.size(),
                   square(std::max(samples.precision(), kLeastMisfit)) * units.energy,
                   kLineCondition * square(ridge) * samples.size()});
}

bool Completion::is_nearly_exact() const {
  const double misfit = std::max(kNearlyExact, kNearlyExactRoundings * samples.precision());
  return is_exact() || model->squared_error < square(misfit) * samples.size();
}

double Completion::least_noise() const {
  return std::max(square(request.noise.value_or(0) / units.common) / samples.rows.parts(), 1e-32);
}

// The edge of the Marchenko-Pastur law.
double Completion::chance() const {
  return model->noise * model->layout.parts *
         square(std::sqrt(coverage.rows()) + std::sqrt(coverage.cols())) / samples.rows.entries();
}

double Completion::negligible() const {
  // Shrinkage leaves at least this share of `chance` to any component that is going to stay.
  const double rows = coverage.rows();
  const double cols = coverage.cols();
  const double lasting = rows * cols / std::pow(std::sqrt(rows) + std::sqrt(cols), 4);
  // That holds for lines of one length. Where a few hold most entries, the many short ones shrink
  // further, and a component that stays is weaker on average.
  const Vector counts = samples.rows.counts();
  const double evenness = weighs_rows ? counts.sum() / counts.norm() / std::sqrt(rows) : 1;
  const double dying =
      std::max(kDyingShare, 0.5 * lasting * evenness) * std::min(chance(), model->noise);
  return std::max(
      {dying, kVanished, is_exact() ? kLostInMisfit * exact_error() / samples.size() : 0});
}

bool Completion::mixes_quickly() {
  if (!known_mixing) {
    const Index thin = std::min(kThinLine, coverage.entries_in_a_record() / 3);
    known_mixing = ff::mixes_quickly(samples, PatternCore(samples, thin), Random(0));
  }
  return *known_mixing;
}

bool Completion::is_weakly_coupled() {
  if (samples.size() < kSmallProblem && coverage.records() < kNarrow * coverage.features()) {
    return true;
  }
  const PatternCore core(samples, unknowns());
  const double spare = core.entries - core.freedom();
  if (unknowns() * std::min(core.rows, core.cols) >= kLooseCoupling * spare) return true;
  // For speed alone: parts that are linked too weakly to be determined also take long to fit.
  if (is_nearly_exact() && !has_crawled && request.method.automatic() &&
      request.start != Start::kGiven) {
    return false;
  }
  return !mixes_quickly();
}

bool Completion::report_step() {
  return monitor.step(relative(model->squared_error), [&] {
    Factors estimate = model->estimate();
    if (!request.method.automatic()) estimate.pad_to(*request.rank);
    return units.to_user(std::move(estimate)).snapshot();
  });
}

void Completion::restore_covariances() {
  if (is_table || model->has_covariances()) return;
  monitor.count_passes(model->sweep(Spread::kUsual));
}

}  // namespace ff
