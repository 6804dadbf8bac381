#include "solve/search.hpp"

#include "solve/thresholds.hpp"
#include "solve/tuning.hpp"

namespace ff {

bool rules_out_local_minima(Estimator& model, const Minimum& minimum, int starts) {
  const Census& census = minimum.census;
  if (census.spare() <= 0) return false;
  if (minimum.misfit() <= kRoundingMisfit * model.precision) return true;
  const double share = census.noise(minimum.misfit()) / census.spurious_noise();
  if (share < kBeyondAnyMinimum) return true;
  // The bound is for generic signals. Others have shallower minima, which a search would show up.
  // In crowded data there are so many minima that one may lie a little under it.
  const double most = census.crowding() > kMostCrowding ? kComfortableShare : 1;
  return share < most * model.contrast(minimum) && minimum.outcome.settled &&
         (starts >= kFewestStarts || model.is_typical(minimum));
}

double Search::score(const Minimum& minimum) const {
  // Among exact fits, none is better than another.
  const double misfit = std::max(minimum.misfit(), 2 * model_.exact_misfit(minimum));
  const double score = minimum.census.noise(misfit) * minimum.penalty;
  return std::isfinite(score) ? score : std::numeric_limits<double>::max();
}

double Search::gain_over(const Minimum& other) const {
  return 2 * std::max(1.0, best().census.spare()) * std::log(score(other) / score(best()));
}

double Search::deficit(const Minimum& other) const {
  // Each of two fits absorbs its own chi-square of the noise, of deviation sqrt(2 unknowns).
  return gain_over(other) / (2 + 2 * std::sqrt(best().census.unknowns));
}

bool Search::insert(Minimum minimum) {
  minima_.push_back(std::move(minimum));
  const bool wins = score(minima_.back()) < score(best());
  if (wins) best_ = minima_.size() - 1;
  return wins;
}

Search::Search(Estimator& model, Minimum first) : model_(model) { insert(std::move(first)); }

void Search::resume() { minima_[0] = model_.minimize_from(std::move(minima_[0].x)); }

bool Search::start_again() {
  if (rules_.empty()) {
    rules_ = model_.starts();
    times_.assign(rules_.size(), 0);
  }
  for (size_t tried = 0; tried < rules_.size(); ++tried) {
    const size_t row = turn_++ % rules_.size();
    if (!rules_[row].applies || times_[row] >= rules_[row].times) continue;
    insert(rules_[row].run(times_[row]++));
    ++starts_;
    return true;
  }
  return false;
}

bool Search::is_same_minimum(const Minimum& other) const {
  if (&other == &best()) return true;
  if (!other.outcome.settled) return false;
  // Along a weak direction, one minimum can be wide.
  if (gain_over(other) < 1) return true;
  // Heavy noise splits one into several, about as far apart as the misfit is large.
  const bool is_split = score(other) < kSameLevel * score(best());
  const double radius =
      std::clamp(is_split * kSplitting * best().misfit(), kSameBasin, kWidestBasin);
  return model_.distance(other.x, best().x) < radius;
}

int Search::agreeing() const {
  return std::count_if(minima_.begin(), minima_.begin() + starts_,
                       [&](const Minimum& other) { return is_same_minimum(other); });
}

Recurrence Search::recurrence() const {
  int needed = kRecurrences;
  if (model_.has_one_basin() || rules_out_local_minima(model_, best(), starts_)) {
    needed = 1;
  } else if (best().census.crowding() > kAmpleCrowding) {
    needed = kCrowdedRecurrences;
  }
  return {starts_, std::max(1, agreeing()), needed};
}

bool Search::is_done() const {
  if (model_.has_one_basin()) return true;
  if (model_.monitor.halted() || starts_ >= kMostStarts) return true;
  // If even an exact fit could not be trusted, one that is near will do.
  if (best().census.spare() <= 0 && model_.is_exact(best())) return true;
  const double spent = model_.monitor.passes() * (model_.work + kWorkOfAnIteration);
  if (starts_ >= kFewestStarts && spent > kSearchBudget) return true;
  if (starts_ < kFewestStarts && spent < kSearchBudget && !model_.is_exact(best())) return false;
  const Recurrence found = recurrence();
  // More starts than it takes to trust a minimum may turn up a better one, or a second exact one.
  const int wanted = spent < kSpareBudget ? kWantedRecurrences : found.needed;
  return found.agreeing >= wanted;
}

void Search::try_rivals() {
  for (int round = 0; round < kRivalRounds && !model_.monitor.halted(); ++round) {
    model_.adopt(best());
    bool replaced = false;
    for (Vector& start : model_.rivals(Vector(best().x))) {
      if (model_.monitor.halted()) return;
      model_.adopt(best());
      replaced |= insert(model_.minimize_from(std::move(start)));
    }
    if (!replaced) return;
  }
}

double Search::spread() const {
  // Minima whose agreement vouches for the best one scatter about a common centre, which is
  // nearer to each by sqrt(2).
  const bool rests_on_agreement = recurrence().needed > 1;
  double spread = 0;
  for (const Minimum& other : minima_) {
    const bool vouches = rests_on_agreement && is_same_minimum(other);
    if (&other == &best() || (!vouches && deficit(other) > kDecisiveDeficit)) continue;
    const double weight = vouches ? std::sqrt(0.5) : std::exp(-deficit(other));
    spread = std::max(spread, weight * model_.distance(other.x, best().x));
  }
  return spread;
}

}  // namespace ff
