#include "problems/phase/request.hpp"

#include <deque>

#include "linalg/canonical.hpp"
#include "problems/phase/automatic.hpp"
#include "problems/phase/misreadings.hpp"
#include "problems/phase/published.hpp"
#include "problems/phase/starts.hpp"

namespace ff {
namespace {

constexpr Index kTileSignals = 32;    // share each pass over A
constexpr Index kTileRows = 1 << 22;  // bounds a tile's memory

PhaseResult conclude(const Model& model, Signal& signal, Verdict verdict) {
  check_for_misreadings(model, signal, verdict);
  PhaseResult result;
  if (signal.monitor.halted()) {
    // A weight between 0 and 1 was on its way to a decision.
    signal.set_weight(signal.observed.copy());
    if (model.request.method.automatic()) measure(model, {&signal});
    verdict.error_estimate = 1;
  }
  for (Index i = 0; signal.mass < signal.observed_count && i < signal.rows; ++i) {
    if (signal.is_observed(i) && signal.weight[i] == 0) result.rejected.push_back(i);
  }
  result.x = signal.in_user_units(model, signal.x);
  canonicalize(result.x, model.op.complex, model.rank);
  result.error_estimate = verdict.error_estimate;
  result.report =
      unjudged(signal.monitor, signal.residual, verdict.status, std::move(verdict.message));
  return result;
}

// Data that are all zero, or that no unknown can affect.
PhaseResult zero_result(const Model& model, Signal& signal) {
  PhaseResult result{.report = {}, .x = Vector::Zero(model.size()), .rejected = {}};
  if (signal.energy == 0 &&
      std::any_of(signal.raw, signal.raw + signal.rows, [](double y) { return y < 0; })) {
    result.report = unjudged(signal.monitor, 1, Status::kAmbiguous,
                             "no intensity is above zero and some are below; check "
                             "their sign, and that they are not logarithms");
    result.error_estimate = 1;
  } else if (signal.energy == 0 && signal.observed_count >= model.moving / model.op.parts() &&
             signal.observed_count > 0) {
    result.report = unjudged(signal.monitor, 0, Status::kConverged,
                             "no measurement is above zero, so the signal is zero");
  } else {
    const Verdict verdict =
        signal.energy == 0
            ? doubt(model, signal, 1)
            : Verdict{Status::kAmbiguous,
                      "A is zero wherever the signal may be, so the data say nothing about it", 1};
    result.report = unjudged(signal.monitor, signal.energy > 0, verdict.status, verdict.message);
    result.error_estimate = 1;
  }
  return result;
}

void solve_tile(Model& model, Range range, std::vector<PhaseResult>& results) {
  const PhaseRequest& request = model.request;
  const bool blind =
      model.moving == 0 || (!model.op.row_energy.empty() &&
                            Vector::Map(model.op.row_energy.data(), model.op.rows).maxCoeff() == 0);
  std::deque<Signal> storage;
  Signals signals;
  std::vector<Index> places;
  for (Index k = range.begin; k < range.end; ++k) {
    Signal& signal = storage.emplace_back(model, k, Random(request.controls.seed + k).fork());
    if (signal.energy == 0 || blind) {
      results[k] = zero_result(model, signal);
      continue;
    }
    if (request.start == Start::kGiven) start_given(model, signal, k);
    signals.push_back(&signal);
    places.push_back(k);
  }
  if (signals.empty()) return;
  std::vector<Verdict> verdicts;
  if (request.method.automatic()) {
    verdicts = solve_automatically(model, signals, range.begin == 0);
  } else {
    for (size_t i = 0; i < signals.size(); ++i)
      verdicts.push_back(solve_as_published(model, *signals[i], places[i]));
  }
  for (size_t i = 0; i < signals.size(); ++i)
    results[places[i]] = conclude(model, *signals[i], std::move(verdicts[i]));
}

}  // namespace

std::vector<PhaseResult> retrieve_phase(const Operator& op, const PhaseRequest& request) {
  Model model(op, request, request.rank);
  std::vector<PhaseResult> results(request.count);
  // The first signal, with the whole team, finds out what kind of A this is.
  solve_tile(model, {0, 1}, results);
  const Index rest = request.count - 1, team = team_size();
  if (rest == 0) return results;
  const Index widest = std::clamp<Index>(kTileRows / op.rows, 1, kTileSignals);
  const bool tile_per_thread = rest >= 8 * team && !request.controls.callback;
  const Index tiles =
      tile_per_thread ? round_up(ceil_div(rest, widest), team) : ceil_div(rest, widest);
  const auto solve = [&](Index tile) {
    const Range part = part_of(rest, tile, tiles);
    solve_tile(model, {part.begin + 1, part.end + 1}, results);
  };
  if (tile_per_thread) {
    parallel_for(tiles, solve);
  } else {
    for (Index tile = 0; tile < tiles; ++tile) solve(tile);
  }
  return results;
}

}  // namespace ff
