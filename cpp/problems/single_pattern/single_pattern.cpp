#include "problems/single_pattern/single_pattern.hpp"

#include <cmath>
#include <numbers>

#include "linalg/canonical.hpp"
#include "problems/single_pattern/search.hpp"
#include "problems/single_pattern/symmetry.hpp"
#include "problems/single_pattern/uncertainty.hpp"

namespace ff::single_pattern {
namespace {

constexpr Advice kAdvice{
    .more_data = "give a tighter support, or measure a brighter or more finely sampled pattern",
    .check_model = "check that the pattern is of one isolated object, under half the field wide"};

// A pattern that is shifted by half the detector fits as well, with an object whose sign flips from
// pixel to pixel. So the misfit cannot tell; but the pixels resolve a true object, and most of its
// pattern lies near zero frequency. Even a random texture has only half of it far out.
constexpr double kMostOuterShare = 0.75;
constexpr Advice kAdviceToCenter{.more_data =
                                     "if zero frequency is the middle of the pattern, where it is "
                                     "brightest, pass centered=True"};
constexpr Advice kAdviceNotToCenter{
    .more_data =
        "if zero frequency is index 0 of the pattern, where it is brightest, pass centered=False"};

// The given object at the data's scale, without its faint pixels: descent needs a support.
std::optional<Estimate> given_start(const Pattern& pattern, const Complex* init) {
  constexpr double kFaint = 0.02;  // of the peak; revisions restore any pixel that the data ask for
  if (!init) return std::nullopt;
  const Grid& grid = pattern.grid;
  const auto value = [&](const Position& at, Index place) {
    return pattern.allowed[place] ? pattern.admissible(init[grid.flat(at)]) : 0;
  };
  double peak = 0;
  grid.for_each(
      [&](const Position& at, Index place) { peak = std::max(peak, std::abs(value(at, place))); });
  if (peak == 0) return std::nullopt;
  Wave<float> wave(grid);
  Mask support(grid.places());
  grid.for_each([&](const Position& at, Index place) {
    wave.near_at(place) = value(at, place) / peak;
    support[place] = power(wave.near_at(place)) > square(kFaint);
  });
  Estimate estimate = pattern.estimate(wave, places_in(support), 0);
  estimate.x.normalize();
  estimate.set_background(pattern.background);
  return estimate;
}

// Centred unless the user's support holds it in place, and in its canonical phase.
Vector in_user_units(const Pattern& pattern, const Estimate& estimate) {
  const Grid& grid = pattern.grid;
  Vector x = Vector::Zero(2 * grid.pixels());
  if (estimate.size() == 0) return x;
  const Position shift = pattern.is_bounded ? Position{} : centring_shift(grid, estimate);
  const Complex factor = pattern.unit * canonical_phase(estimate.x.head(2 * estimate.size()), true);
  auto pixels = as_matrix<Complex>(x.data(), grid.pixels(), 1);
  for (Index k = 0; k < estimate.size(); ++k) {
    const Position at = grid.moved(grid.position(estimate.support[k]), shift);
    pixels(grid.flat(at)) = pattern.admissible(factor * estimate.value(k));
  }
  return x;
}

Evidence gather_evidence(const Pattern& pattern, const Estimate& answer, const Arrivals& arrivals,
                         Monitor& monitor, Random& random) {
  Evidence evidence{.misfit = answer.misfit};
  if (monitor.halted()) return evidence;
  const Residuals residuals(pattern, answer);
  evidence.census = pattern.census(answer);
  evidence.skill = residuals.skill();
  evidence.recurrence = arrivals.recurrence();
  evidence.rival_distance = arrivals.rival_distance();
  if (judge(evidence)) return evidence;  // No error is reported then.
  // A misfit that is not noise is not averaged away, and hides more than itself: amplitudes show
  // only one part of each complex error, and the fit has absorbed some of that.
  constexpr double kErrorPerSystematicMisfit = 3;
  const double from_noise =
      std::hypot(residuals.noise_error(monitor, random), residuals.hidden_error(monitor));
  evidence.error = std::hypot(from_noise, arrivals.spread(answer.misfit),
                              kErrorPerSystematicMisfit * residuals.systematic_misfit());
  return evidence;
}

}  // namespace

Result retrieve(const Optics& optics, const Request& request, const Controls& controls) {
  const Grid grid(optics);
  const Pattern pattern(grid, request);
  Monitor monitor(controls);
  if (pattern.unit == 0) {
    const Evidence evidence{.census = Census{double(pattern.measured), 0}};
    return {conclude(monitor, evidence, kAdvice, "the pattern is dark, so the object is zero"),
            Vector::Zero(2 * grid.pixels()), pattern.measured > 0 ? 0.0 : 1.0,
            request.background.value_or(0)};
  }
  Random random(controls.seed);
  Search search(pattern, monitor, [&](const Estimate& now) { return in_user_units(pattern, now); });
  Estimate answer = search.run(given_start(pattern, request.init), random.fork());
  if (monitor.halted()) {  // Reflections leave only a rough misfit.
    Wave<float> wave(grid);
    Refinement(pattern, wave).measure(answer);
  }
  Evidence evidence = gather_evidence(pattern, answer, search.arrivals(), monitor, random);
  Advice advice = kAdvice;
  if (pattern.outer_share() > kMostOuterShare) {
    evidence.rival_distance = std::numbers::sqrt2;  // The two readings give orthogonal objects.
    advice = request.centered ? kAdviceNotToCenter : kAdviceToCenter;
  }
  const Recurrence recurrence = search.arrivals().recurrence();
  Result result;
  result.report =
      conclude(monitor, evidence, advice,
               format("%d of %d starts agree on an object of %td pixels, with a misfit of %.3g",
                      recurrence.agreeing, recurrence.starts, answer.size(), evidence.misfit));
  result.x = in_user_units(pattern, answer);
  result.error = result.report.converged() ? evidence.error : 1;
  result.background =
      request.background.value_or(square(pattern.unit * std::sqrt(answer.background())));
  return result;
}

}  // namespace ff::single_pattern
