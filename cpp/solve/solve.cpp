#include "solve/solve.hpp"

#include "solve/rehearsal.hpp"
#include "solve/search.hpp"
#include "solve/tuning.hpp"

namespace ff {
namespace {

// Noise is estimated from `spare` residuals, which all fall under a share s of it with a chance of
// about s^spare. This keeps the chance of an error several times the estimate at `kRareError`.
double allowance_for_few_residuals(const Census& census) {
  return std::max(1.0, std::pow(kRareError, -1 / census.spare()) / kSeveralTimes);
}

// From an error relative to the fit to one relative to the truth. That is shorter than the fit by
// the error's own share, and by more if the fit may owe its length to noise.
double relative_to_truth(const FitError& found) {
  const double length =
      std::sqrt(std::max(0.0, 1 - square(found.error))) - kLengthErrors * found.of_length;
  return found.error < length ? found.error / length : 1;
}

// The error within the fit's own basin.
FitError local_error(Estimator& model, const Minimum& fit, const Stability& stability) {
  const std::optional<double> textbook = model.textbook_error(fit);
  const double least = std::max(stability.error, textbook.value_or(0));
  if (model.is_exact(fit)) return {std::max(least, fit.census.error(fit.misfit()))};
  if (stability.routine && textbook && least < kSmallError) return {least};
  const FitError found = jackknife_error(model, fit, stability.routine);
  const double allowance = allowance_for_few_residuals(fit.census);
  return {allowance * std::max(least, found.error), allowance * found.of_length};
}

// `stability` is given if the problem is routine.
Solution gather(Estimator& model, const Search& search, std::optional<Stability> stability,
                Recurrence recurrence) {
  const Minimum& fit = search.best();
  model.adopt(fit);
  Evidence evidence{.misfit = fit.misfit(), .census = fit.census};
  if (model.monitor.halted() || fit.census.spare() <= 0) return {fit, evidence};
  evidence.recurrence = recurrence;
  if (recurrence.needed > 1) evidence.crowding = fit.census.crowding();
  if (norm(fit.x) == 0) {
    evidence.error = !model.is_exact(fit);
    return {fit, evidence};
  }
  if (!stability && !model.is_exact(fit)) evidence.skill = held_out_skill(model, fit);
  if (judge(evidence)) return {fit, evidence};  // Rehearsals could only add to the doubt.

  if (!stability) stability = perturb_and_refit(model, fit, false);
  evidence.rival_distance = stability->rival_distance;
  if (evidence.rival_distance) return {fit, evidence};
  FitError found = local_error(model, fit, *stability);
  const double spread = search.spread();
  if (spread > std::max(kDistinctRival * found.error, std::sqrt(model.exact_misfit(fit)))) {
    evidence.rival_distance = spread;
  } else {
    found.error = std::max(found.error, spread);
  }
  evidence.error = relative_to_truth(found);
  return {fit, evidence};
}

// The answer, if the first minimum shows the problem to be routine.
std::optional<Solution> settle_routinely(Estimator& model, const Search& search) {
  if (model.monitor.halted() || !looks_routine(model, search.best())) return std::nullopt;
  const Stability stability = model.probe(search.best());
  if (!stability.routine) return std::nullopt;
  return gather(model, search, stability, {1, 1, 1});
}

}  // namespace

bool looks_routine(Estimator& model, const Minimum& minimum) {
  const Census& census = minimum.census;
  const bool is_small = model.monitor.passes() * model.work * kWantedRecurrences < kSpareBudget;
  const bool is_comfortable =
      census.noise(minimum.misfit()) < kComfortableShare * census.spurious_noise();
  if (is_small && !is_comfortable && !model.has_one_basin()) return false;
  return minimum.outcome.settled && census.spare() >= kAmpleSpare &&
         (census.crowding() <= kAmpleCrowding || model.is_exact(minimum)) &&
         (model.has_one_basin() || rules_out_local_minima(model, minimum, 1)) &&
         model.is_typical(minimum);
}

Solution solve(Estimator& model, Minimum first) {
  Search search(model, std::move(first));
  if (auto solution = settle_routinely(model, search)) return std::move(*solution);
  if (!model.monitor.halted() && (model.precondition() || !search.best().outcome.settled)) {
    search.resume();
    if (auto solution = settle_routinely(model, search)) return std::move(*solution);
  }
  while (!search.is_done() && search.start_again()) {
  }
  search.try_rivals();
  return gather(model, search, std::nullopt, search.recurrence());
}

Solution assess(Estimator& model, Minimum minimum) {
  const Search search(model, std::move(minimum));
  if (!model.monitor.halted()) {
    if (auto solution = settle_routinely(model, search)) return std::move(*solution);
    model.precondition();
  }
  Solution solution = gather(model, search, std::nullopt, search.recurrence());
  if (model.monitor.halted() || judge(solution.evidence)) return solution;

  // The answer stays the method's own, so a rival that fits better counts against it too.
  Monitor side = model.monitor.aside(std::numeric_limits<Index>::max());
  const auto copy = model.with_data(model.data(), side);
  Search rivals(*copy, solution.minimum);
  rivals.try_rivals();
  const double gap = std::max(rivals.spread(), model.distance(rivals.best().x, solution.minimum.x));
  const double allowed = kSeveralTimes * solution.evidence.error;
  if (gap > std::max(allowed, std::sqrt(model.exact_misfit(solution.minimum)))) {
    solution.evidence.rival_distance = gap;
  }
  return solution;
}

void weigh_rival_model(const Minimum& fit, const RivalFit& rival, Evidence& evidence) {
  const double noise = fit.census.noise(fit.misfit());
  const double rival_noise = rival.census.noise(rival.misfit);
  if (rival.census.spare() <= 0 || !(rival_noise < noise)) return;
  // The F test, against what its further unknowns could explain by chance.
  const double further = std::max(0.0, rival.census.unknowns - fit.census.unknowns);
  const double gain = rival.census.spare() * (square(fit.misfit() / rival.misfit) - 1);
  if (gain < kChancePerUnknown * further + kChanceMargin) return;
  evidence.error = std::max(evidence.error, rival.distance);
  if (!evidence.rival_model || rival_noise / noise < evidence.rival_model->noise_ratio) {
    evidence.rival_model = {rival.reason, rival_noise / noise};
  }
}

std::string summary(const Evidence& evidence) {
  return format("converged to a misfit of %.3g; expect a relative error near %.2g", evidence.misfit,
                evidence.error);
}

double reported_error(const Report& report, const Evidence& evidence) {
  return report.converged() ? evidence.error : 1;
}

}  // namespace ff
