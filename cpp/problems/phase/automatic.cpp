#include "problems/phase/automatic.hpp"

#include <cmath>
#include <map>

#include "problems/phase/finish.hpp"
#include "problems/phase/message_passing.hpp"
#include "problems/phase/outliers.hpp"
#include "problems/phase/starts.hpp"
#include "problems/phase/swap.hpp"

namespace ff {
namespace {

// With few spare measurements, a wrong minimum can pass for a noisy fit, and small problems have so
// few minima that two starts may meet in one. Only a search shows that there is nothing better.
int starts_needed(const Model& model, const Signal& signal) {
  const Census census = signal.census(model);
  // Data that take a few values can be fitted exactly in part, with the rest passing for outliers.
  if (signal.mass < 0.95 * signal.observed_count &&
      has_dominant_entries(model, model.plain, signal))
    return 8;
  if (signal.residual < 1e-5 || is_exact(model, signal)) return 1;
  if (census.spare() < 40) return 16;
  const bool crowded = census.crowding() > (model.width() == 1 ? 0.45 : 0.6);
  return crowded || (model.rank == 1 && has_low_contrast(model, signal)) ? 4 : 1;
}

// The best fit so far of one signal, over its starts.
class Search {
 public:
  std::optional<Verdict> verdict;
  int starts = 0;
  double scatter = 0;  // among the starts that agree with the best fit

  // Takes in the signal's present fit, and leaves it with the better one.
  void record(const Model& model, const Geometry& geometry, Signal& signal, bool independent) {
    ++starts;
    const double rejected = 1 - signal.mass / signal.observed_count;
    // Rejecting rows always lowers the misfit, so it has to lower it by a lot.
    const double misfit = std::max(signal.residual, 10 * signal.goal(model).residual);
    const double score = signal.census(model).noise(misfit) * std::exp(10 * rejected);
    // Heavy noise splits a minimum into several, about as far apart as the misfit is large.
    const double gap = x_.size() ? model.distance(signal.x, x_) : INFINITY;
    const bool near =
        gap < (std::abs(score - score_) < 0.03 * score ? std::clamp(1.5 * signal.residual, 0.1, 0.5)
                                                       : 0.1);
    scatter = near ? std::max(scatter, gap) : score < score_ ? 0 : scatter;
    const bool better = x_.size() == 0 || score < score_;
    confirmed_ = near ? confirmed_ || (independent && signal.settled) : confirmed_ && !better;
    if (better) {
      score_ = score, x_ = signal.x, weight_ = signal.weight.copy(), settled_ = signal.settled;
    } else {
      signal.x = x_, signal.settled = settled_;
      signal.set_weight(weight_.copy());
      measure(model, {&signal});
    }
    const Census census = signal.census(model);
    const bool by_misfit = misfit_is_credible(model, geometry, signal);
    const bool by_agreement = !by_misfit && confirmed_ && census.crowding() <= 0.4 &&
                              !model.request.sparsity && beats_chance(model, signal);
    if (by_misfit) scatter = 0;
    credible_ = (by_misfit || by_agreement) && starts >= starts_needed(model, signal);
  }

  bool credible() const { return credible_; }

 private:
  Vector x_;
  Buffer<double> weight_;
  double score_ = 0;
  bool settled_ = false, confirmed_ = false, credible_ = false;
};

class Route {
 public:
  Route(Model& model, const Signals& signals) : model_(model), signals_(signals) {
    for (Signal* signal : signals) searches_[signal];
    const Signal& first = *signals[0];
    plenty_ = first.observed_count / std::max(1.0, model.moving * model.rank);
  }

  std::vector<Verdict> run(bool first_of_batch) {
    const bool given = model_.request.start == Start::kGiven;
    const bool quick = quick_route_suits();
    if (quick) take_quick_route();
    if (first_of_batch) model_.awkward = !pending().empty();
    for (int attempt = 0; attempt < attempts() && !pending().empty(); ++attempt) {
      take_careful_route(attempt, given && !quick && attempt == 0);
    }
    std::vector<Verdict> verdicts;
    for (Signal* signal : signals_) {
      const Search& search = searches_[signal];
      verdicts.push_back(search.verdict ? *search.verdict : doubt(model_, *signal, search.starts));
    }
    if (first_of_batch) model_.identifies_signals = verdicts[0].status == Status::kConverged;
    return verdicts;
  }

 private:
  Signals pending() {
    return select(signals_, [&](Signal& signal) { return !searches_[&signal].verdict; });
  }

  bool needs_witness(const Signal& signal) const {
    return !model_.identifies_signals || signal.mass < 0.8 * signal.rows;
  }

  bool quick_route_suits() const {
    return !model_.awkward && !model_.constrained() &&
           plenty_ >= (model_.width() == 1 ? 3.5 : 2.2) &&
           Refinement(model_.op).current().subsets(1, 1).has_value();
  }

  // More starts where they are cheap, and where they can help.
  int attempts() const {
    if (model_.request.sparsity) return 20;
    if (plenty_ <= 1 && !model_.constrained()) return 2;
    if (signals_[0]->observed_count < model_.moving * model_.rank + 100) return 24;
    const double work = double(model_.op.rows) * (model_.plain.isometric ? 100 : model_.size());
    return work < 1e5 ? 24 : work < 3e6 ? 10 : 5;
  }

  void take_quick_route() {
    const Geometry& plain = model_.plain;
    for (Signal* signal : signals_) {
      set_aside_bright(model_, plain, *signal);
      if (signal->x.size() == 0 || norm(signal->x) == 0) start_at_random(model_, plain, *signal);
    }
    if (model_.request.start == Start::kSpectral) start_spectrally(model_, plain, signals_);
    relax(model_, signals_);
    measure(model_, select(signals_, [](Signal& signal) { return signal.settled; }));
    const Signals inexact = select(
        signals_, [&](Signal& signal) { return !signal.settled || !is_exact(model_, signal); });
    for (Signal* signal : inexact) {
      if (!(signal->residual < 2)) start_at_random(model_, plain, *signal);
    }
    descend(model_, plain, inexact, {.iterations = kQuickIterations});
    measure(model_, inexact);
    finish(model_, plain, select(signals_, [](Signal& signal) { return signal.settled; }),
           kQuickIterations);
    for (Signal* signal : pending()) {
      Search& search = searches_[signal];
      if (signal->settled && misfit_is_credible(model_, plain, *signal) &&
          starts_needed(model_, *signal) == 1) {
        if (!needs_witness(*signal) || returns_quickly(model_, *signal))
          search.verdict = decide(plain, *signal, true, 0);
      } else if (signal->settled) {
        search.record(model_, plain, *signal, true);
      }
    }
  }

  void take_careful_route(int attempt, bool keep_start) {
    const Signals signals = pending();
    const Geometry& geometry = model_.careful(signals[0]->monitor);
    for (Signal* signal : signals) signal->refinement = Refinement(model_.op, geometry.stretch());
    const bool independent = !keep_start && start(attempt, geometry, signals);
    if (!keep_start && !model_.request.sparsity) smooth(geometry, signals, false);
    // Without its brightest rows a pattern may say little; `finish` takes back those that fit.
    const auto is_whole = [](Signal& signal) { return signal.mass == signal.observed_count; };
    descend(model_, geometry, select(signals, is_whole), {});
    descend(model_, geometry, select(signals, std::not_fn(is_whole)),
            {.iterations = kQuickIterations});
    measure(model_, signals);
    finish(model_, geometry, signals, Descent().iterations);
    for (Signal* signal : pending()) {
      Search& search = searches_[signal];
      search.record(model_, geometry, *signal, independent);
      if (!search.credible() && !geometry.singular) continue;
      const bool isolated =
          !needs_witness(*signal) || geometry.singular || is_isolated(model_, geometry, *signal);
      search.verdict = signal->census(model_).spare() > 0
                           ? decide(geometry, *signal, isolated, search.scatter)
                           : doubt(model_, *signal, search.starts);
    }
  }

  // The verdict on a credible fit, which first gives way to its twin if that is better.
  Verdict decide(const Geometry& geometry, Signal& signal, bool isolated, double scatter) {
    for (int swaps = 0; isolated; ++swaps) {
      std::optional<Twin> twin = find_twin(model_, geometry, signal);
      if (!twin) break;
      if (!twin->fits_better || swaps > 0) return doubt_for_twin(signal);
      signal.x = std::move(twin->x);
      descend(model_, geometry, {&signal}, {});
      measure(model_, {&signal});
      finish(model_, geometry, {&signal}, Descent().iterations);
      isolated = is_isolated(model_, geometry, signal);
      scatter = 0;
    }
    return accept(model_, geometry, signal, isolated, scatter);
  }

  // Returns whether the start was random, so that agreeing with it means something.
  bool start(int attempt, const Geometry& geometry, const Signals& signals) {
    for (Signal* signal : signals) {
      // Bright rows may be outliers, or may be all that the data have to say.
      const bool explained = searches_[signal].starts > 0 && signal->residual < 0.4 &&
                             !dominant_rows(model_, geometry, *signal).empty();
      if (explained || (attempt % 4 == 1 && plenty_ >= 3)) {
        signal->set_weight(signal->observed.copy());
      } else {
        set_aside_bright(model_, geometry, *signal);
      }
    }
    const bool scarce = plenty_ < 3;
    const bool sparse = model_.request.sparsity > 0 && (attempt > 0 || plenty_ < 2);
    const bool concentrated = attempt == 1 && !dominant_rows(model_, geometry, *signals[0]).empty();
    if ((attempt == 0 || concentrated) && !model_.constrained() &&
        model_.request.start != Start::kRandom) {
      start_spectrally(model_, geometry, signals);
      return false;
    }
    bool random = attempt > 0 && (!scarce || attempt % 4 == 0);
    for (Signal* signal : signals) {
      if ((attempt == 1 || attempt == 2) && model_.rank == 1 && !model_.constrained() &&
          has_low_contrast(model_, *signal)) {
        start_at_spike(model_, *signal, attempt == 2);
        random = false;
      } else if (sparse && !(model_.plain.isometric && attempt % 2 == 0)) {
        start_sparse(model_, *signal, attempt);
      } else if (model_.request.nonnegative && attempt == 0) {
        start_flat(model_, *signal);
      } else if (model_.constrained()) {
        start_unconstrained(geometry, *signal);
      } else {
        start_at_random(model_, geometry, *signal);
        if (scarce && attempt % 4 != 0)
          search_globally(model_, geometry, *signal, 200 + 100 * attempt);
      }
    }
    return random;
  }

  // The smoothed loss has fewer local minima, and none of the shallow ones next to the answer.
  void smooth(const Geometry& geometry, const Signals& signals, bool unconstrained) {
    descend(model_, geometry, signals,
            {.kind = LossKind::kSmoothAmplitude,
             .patience = 0.03,
             .enough = plenty_ < 3 ? 1e-6 : 1e-3,
             .iterations = 600,
             .unconstrained = unconstrained});
  }

  void start_unconstrained(const Geometry& geometry, Signal& signal) {
    start_at_random(model_, geometry, signal);
    smooth(geometry, {&signal}, true);
    if (model_.request.nonnegative && signal.x.sum() < 0) signal.x = -signal.x;
  }

  static constexpr Index kQuickIterations = 60;

  Model& model_;
  const Signals& signals_;
  std::map<Signal*, Search> searches_;
  double plenty_;  // measurements for each real unknown
};

}  // namespace

std::vector<Verdict> solve_automatically(Model& model, const Signals& signals,
                                         bool first_of_batch) {
  return Route(model, signals).run(first_of_batch);
}

}  // namespace ff
