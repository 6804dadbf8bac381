// The driver: cuts a batch into tiles, solves each signal, and concludes.
#include <deque>

#include "linalg/canonical.hpp"
#include "problems/phase/background.hpp"
#include "problems/phase/descent.hpp"
#include "problems/phase/estimator.hpp"
#include "problems/phase/first_attempt.hpp"
#include "problems/phase/published.hpp"
#include "problems/phase/rival_models.hpp"
#include "problems/phase/rivals.hpp"
#include "problems/phase/starts.hpp"

namespace ff {
namespace {

constexpr Index kTileSignals = 32;    // share each pass over A
constexpr Index kTileRows = 1 << 22;  // bounds a tile's memory
constexpr Index kLeastTile = 8;       // for a thread to take tiles of its own

Advice advice_for(const Model& model) {
  if (!model.request.method.automatic()) {
    return {"add independent measurements", "try method=\"auto\""};
  }
  return {model.prior.rank_is_given ? "add independent measurements, or lower the rank"
                                    : "add independent measurements, or give support= or sparsity=",
          "check that A matches the data"};
}

// An entry that may be non-zero, and whose column of A is zero. Masks leave unlit pixels at 0.
std::optional<Place> unseen_entry(const Model& model, const Signal& signal) {
  const Vector& scale = signal.geometry->scale;
  const Vector& free = model.prior.free;
  for (Index j = 0; signal.geometry != &model.plain && j < scale.size(); ++j) {
    if (scale[j] == 0 && (free.size() == 0 || free[j] > 0)) {
      return Place{"the entry for column", j / model.op.parts()};
    }
  }
  return std::nullopt;
}

// Adds what is particular to phase retrieval.
void complete_evidence(const Model& model, Signal& signal, Solution& solution) {
  Evidence& evidence = solution.evidence;
  evidence.undetermined = unseen_entry(model, signal);
  if (evidence.undetermined || signal.census(model).spare() <= 0) return;
  const std::optional<Doubt> doubt = judge(evidence);
  evidence.rival_model = other_centring(model, signal.x);
  for (const RivalFit& rival : fit_rival_models(model, signal)) {
    weigh_rival_model(solution.minimum, rival, evidence);
  }
  if (!doubt || doubt->reason == Reason::kNotUnique) {
    evidence.groups = count_groups(model, signal, evidence.error);
  }
}

std::string describe_success(const Signal& signal, const Evidence& evidence) {
  std::string message = summary(evidence);
  if (const Index rejected = std::lround(signal.observed_count - signal.mass)) {
    message += format("; %td of %td measurements were set aside as outliers", rejected,
                      signal.observed_count);
  }
  if (signal.background != 0) {
    message += format("; the background is %.4g", signal.background * square(signal.unit));
  }
  return message;
}

SignalResult conclude_signal(const Model& model, Signal& signal, Solution solution) {
  Evidence& evidence = solution.evidence;
  if (!signal.monitor.halted()) {
    complete_evidence(model, signal, solution);
  } else if (model.request.method.automatic()) {
    // A weight between 0 and 1 was on its way to a decision.
    signal.set_weight(signal.observed.copy());
    measure(model, {&signal});
    evidence.misfit = signal.residual;
  }
  SignalResult result{
      conclude(signal.monitor, evidence, advice_for(model), describe_success(signal, evidence)),
      signal.in_user_units(model, signal.x)};
  canonicalize(result.x, model.op.complex, model.prior.rank);
  result.error_estimate = reported_error(result.report, evidence);
  result.background = model.request.background.value_or(signal.background * square(signal.unit));
  for (Index i = 0; signal.mass < signal.observed_count && i < signal.rows; ++i) {
    if (signal.is_observed(i) && signal.weight[i] == 0) result.rejected.push_back(i);
  }
  return result;
}

// For data that are all zero, or that no unknown can affect.
SignalResult conclude_without_solving(const Model& model, const Signal& signal) {
  Evidence evidence{.misfit = double(signal.energy > 0)};
  const auto is_negative = [&](double y) {
    return (model.request.intensities ? y : square(y)) < model.request.background.value_or(0);
  };
  if (signal.energy > 0) {
    evidence.undetermined = Place{"the entry for column", 0};
  } else if (std::any_of(signal.raw, signal.raw + signal.rows, is_negative)) {
    evidence.misfit = 1;
    evidence.all_negative = true;
  } else {  // A zero amplitude fixes both parts of a product.
    const double equations = signal.observed_count * model.op.parts();
    if (equations < std::max(1.0, model.moving)) evidence.census = {equations, model.moving};
  }
  const Report report = conclude(signal.monitor, evidence, advice_for(model),
                                 "no measurement is above zero, so the signal is zero");
  return {.report = report,
          .x = Vector::Zero(model.size()),
          .error_estimate = reported_error(report, evidence),
          .background = model.request.background.value_or(0)};
}

// After the first attempt.
Solution solve_automatically(const Model& model, Signal& signal) {
  PhaseEstimator estimator(model, signal);
  fit_background(model, signal, false);
  const Index steps = signal.monitor.iterations();
  Solution solution = solve(estimator, signal.minimum(model));
  if (signal.monitor.iterations() > steps && fit_background(model, signal, true)) {
    solution = solve(estimator, signal.minimum(model));
  }
  if (withdraw_background(model, signal)) solution = solve(estimator, signal.minimum(model));
  return solution;
}

void solve_tile(Model& model, Range range, std::vector<SignalResult>& results) {
  const PhaseRequest& request = model.request;
  const Buffer<double>& row_energy = model.op.row_energy;
  const bool is_blind =
      model.moving == 0 ||
      (!row_energy.empty() && Vector::Map(row_energy.data(), model.op.rows).maxCoeff() == 0);
  std::deque<Monitor> monitors;
  std::deque<Signal> storage;
  Signals signals;
  std::vector<Index> places;
  for (Index k = range.begin; k < range.end; ++k) {
    Signal& signal = storage.emplace_back(model, k, monitors.emplace_back(request.controls),
                                          Random(request.controls.seed + k).fork());
    if (signal.energy == 0 || is_blind) {
      results[k] = conclude_without_solving(model, signal);
      continue;
    }
    if (request.start == Start::kGiven) start_given(model, signal, k);
    signals.push_back(&signal);
    places.push_back(k);
  }
  if (request.method.automatic()) make_first_attempt(model, signals);
  for (size_t i = 0; i < signals.size(); ++i) {
    Signal& signal = *signals[i];
    const Index k = places[i];
    Solution solution = request.method.automatic() ? solve_automatically(model, signal)
                                                   : solve_as_published(model, signal, k);
    results[k] = conclude_signal(model, signal, std::move(solution));
    if (k > 0) continue;
    model.needs_whitening = signal.geometry != &model.plain;
    model.identifies_signals = results[k].report.converged();
  }
}

}  // namespace

std::vector<SignalResult> retrieve_phase(const Operator& op, const PhaseRequest& request) {
  Model model(op, request, request.prior);
  std::vector<SignalResult> results(request.count);
  // The first signal, with the whole team, finds out what kind of A this is.
  solve_tile(model, {0, 1}, results);
  const Index rest = request.count - 1;
  if (rest == 0) return results;
  const Index team = team_size();
  const Index widest = std::clamp<Index>(kTileRows / op.rows, 1, kTileSignals);
  const bool tile_per_thread = rest >= kLeastTile * team && !request.controls.callback;
  const Index tiles = round_up(ceil_div(rest, widest), tile_per_thread ? team : 1);
  const auto solve_part = [&](Index tile) {
    const Range part = part_of(rest, tile, tiles);
    solve_tile(model, {part.begin + 1, part.end + 1}, results);
  };
  if (tile_per_thread) {
    parallel_for(tiles, solve_part);
  } else {
    for (Index tile = 0; tile < tiles; ++tile) solve_part(tile);
  }
  return results;
}

}  // namespace ff
