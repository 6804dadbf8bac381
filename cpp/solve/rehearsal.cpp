#include "solve/rehearsal.hpp"

#include "solve/tuning.hpp"

namespace ff {
namespace {

constexpr Index kNoLimit = std::numeric_limits<Index>::max();

// Side work is repeated up to `most` times, for as long as it has cost next to nothing.
bool may_repeat(const Estimator& model, const Monitor& side, int done, int most) {
  return done == 0 ||
         (done < most && side.passes() * (model.work + kWorkOfAnIteration) < kSpareBudget);
}

// Sums over rows for the correlation of data and predictions.
struct Agreement {
  double count = 0;
  double data = 0;
  double predicted = 0;
  double product = 0;

  void add(const Vector& values, const Vector& predictions, const Vector& baseline,
           const Vector& weights) {
    for (Index first = 0; first < values.size(); first += weights.size()) {
      for (Index i = 0; i < weights.size(); ++i) {
        const double level = baseline.size() ? baseline[first + i] : 0;
        const double value = values[first + i] - level;
        const double prediction = predictions[first + i] - level;
        count += weights[i];
        data += weights[i] * value * value;
        predicted += weights[i] * prediction * prediction;
        product += weights[i] * value * prediction;
      }
    }
  }

  // With its sign.
  double squared_correlation() const {
    return data * predicted > 0 ? product * std::abs(product) / (data * predicted) : 0;
  }
};

}  // namespace

Stability perturb_and_refit(Estimator& model, const Minimum& fit, bool only_if_routine) {
  Stability stability;
  if (norm(fit.x) == 0) return stability;
  Monitor side = model.monitor.aside(kNoLimit);
  const auto copy = model.with_data({model.predict(fit.x), model.data().weights}, side);
  // Noise puts one row's share of the loss along any direction. What a descent leaves undone on
  // exact data may lie wholly along the weakest.
  const double hidden_loss =
      fit.outcome.value.loss / (model.is_exact(fit) ? 1 : std::max(1.0, fit.census.spare()));
  const double no_misfit = std::max(kRoundingMisfit * model.precision, kNoMisfit);
  const double farthest = model.has_one_basin() ? kMostConvexExtrapolation : kMostExtrapolation;
  for (const double size : kPerturbations) {
    Vector x = copy->perturbed(fit.x, size);
    double gap = model.distance(x, fit.x);
    const double near = kLeftOver * std::min(size, gap) / std::sqrt(fit.census.unknowns);
    const Finished is_back = [&](const Vector& now, const Value& value) {
      gap = model.distance(now, fit.x);
      const double scale = std::min(farthest, std::sqrt(hidden_loss / value.loss));
      if (value.loss > 0) stability.error = std::max(stability.error, gap * scale);
      return gap < near;
    };
    const Index before = side.iterations();
    Effort effort{.misfit = no_misfit, .finished = is_back};
    if (only_if_routine) effort.iterations = kRoutineIterations;
    const Outcome outcome = copy->refit(x, effort);
    if (gap < near) {
      stability.routine = side.iterations() <= kRoutineIterations;
      break;
    }
    if (only_if_routine) break;
    if (outcome.value.residual <= std::max(2 * no_misfit, kFlat * gap)) {
      stability.rival_distance = gap;
      break;
    }
    // It may be caught in a local minimum, which a smaller step will avoid. If there is no telling,
    // the share of the step that is left counts as error.
    const bool is_too_slow = side.iterations() - before >= effort.iterations;
    if (is_too_slow || size == std::ranges::min(kPerturbations)) {
      stability.error = std::max(stability.error, gap * kPerturbations[0] / size);
      break;
    }
  }
  return stability;
}

FitError jackknife_error(Estimator& model, const Minimum& fit, bool is_routine) {
  Monitor side = model.monitor.aside(kNoLimit);
  const Data data = model.data();
  std::vector<Index> rows;
  for (Index i = 0; i < data.weights.size(); ++i) {
    if (data.weights[i] > 0) rows.push_back(i);
  }
  const double share = std::min(kDroppedShare, kDroppedSpare * (1 - fit.census.crowding()));
  const Index dropped = std::ceil(share * rows.size());
  double squares = 0;
  double stretches = 0;
  // A distance in many dimensions varies little from one draw to the next.
  const auto most_draws = [&] {
    const bool is_spread = is_routine && stretches * square(kFewDimensions) <= squares;
    return int(std::ceil(kJackknifeDimensions /
                         std::max(kFewDimensions, is_spread * fit.census.unknowns)));
  };
  int draws = 0;
  for (; may_repeat(model, side, draws, most_draws()); ++draws) {
    Data kept = data;
    model.random.shuffle(rows);
    for (Index k = 0; k < dropped; ++k) kept.weights[rows[k]] = 0;
    Vector x = fit.x;
    model.with_data(std::move(kept), side)
        ->refit(x, {is_routine ? kRoutinePatience : kRehearsalPatience});
    const double gap = model.distance(x, fit.x);
    squares += square(gap);
    // The same distance, relative to either end, gives the ratio of their lengths.
    if (gap > 0) stretches += square(gap / model.distance(fit.x, x) - 1);
  }
  const double scale = std::sqrt(std::max(1.0, double(rows.size()) / dropped - 1));
  return {scale * std::sqrt(squares / draws), scale * std::sqrt(stretches / draws)};
}

std::optional<double> held_out_skill(Estimator& model, const Minimum& fit) {
  const Data data = model.data();
  const Vector baseline = model.baseline();
  Agreement seen;
  seen.add(data.values, model.predict(fit.x), baseline, data.weights);
  if (seen.data <= square(model.exact_misfit(fit)) * seen.count) return std::nullopt;
  const double explained = seen.squared_correlation();
  const double by_chance = kChancePerUnknown * fit.census.unknowns + kChanceMargin;
  if (explained * fit.census.spare() > by_chance * (1 - explained)) return std::nullopt;

  std::vector<Index> fold_of(data.weights.size());
  for (size_t i = 0; i < fold_of.size(); ++i) fold_of[i] = i % kFolds;
  model.random.shuffle(fold_of);
  Monitor side = model.monitor.aside(kNoLimit);
  Agreement unseen;
  for (int fold = 0; may_repeat(model, side, fold, kFolds); ++fold) {
    Data kept = data;
    for (size_t i = 0; i < fold_of.size(); ++i) kept.weights[i] *= fold_of[i] != fold;
    const Vector held_out = data.weights - kept.weights;
    // From a start of its own: one at the fit would know the held-out rows.
    const auto copy = model.with_data(std::move(kept), side);
    const std::vector<StartRule> rules = copy->starts();
    const Minimum found = std::ranges::find(rules, true, &StartRule::applies)->run(0);
    unseen.add(data.values, copy->predict(found.x), baseline, held_out);
  }
  return unseen.squared_correlation() - square(kSkillDeviations) / std::max(1.0, unseen.count);
}

}  // namespace ff
