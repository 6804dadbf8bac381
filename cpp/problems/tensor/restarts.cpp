#include "problems/tensor/restarts.hpp"

#include <cmath>

#include "problems/tensor/pattern.hpp"

namespace ff {
namespace {

// Entries for each unknown, and the `bottleneck`, at which one start is trusted. Scattered entries,
// c in each slice, have a bottleneck near 2 / sqrt(c); two panels have one near 1. The tensor
// families of the corpus test both numbers.
constexpr double kSafeOversampling = 6, kSafeBottleneck = 0.6;

// Two panels may be joined with either sign, so a few starts often agree by chance. The search ends
// when this many do, or when they have all been made.
constexpr int kConvincing = 5, kMostStarts = 8;

// Fits agree within this many standard errors, and are as good within this factor of their scores.
constexpr double kAgreement = 3, kAsGood = 1.5;

struct Start {
  OuterModel model;
  double score;
};

// The squared error to expect of as many new entries as there are.
double score_of(const OuterSearch& search, const TensorTask& task) {
  const OuterModel& model = search.model();
  const Vector wanted = search.transform().forward(task.held_out_values());
  return model.noise * task.training() +
         (model.values(task.held_out_cells()) - wanted).squaredNorm();
}

}  // namespace

void restart_if_in_doubt(OuterSearch& best, const TensorTask& task, Evidence& evidence) {
  if (best.is_exact()) return;
  const bool is_ample =
      task.training() > kSafeOversampling * best.model().unknowns(best.model().rank);
  if (is_ample && bottleneck(task.training_cells(), task.random) < kSafeBottleneck) return;

  std::vector<Start> starts{{best.model(), score_of(best, task)}};
  Recurrence recurrence{1, 1, 2};
  std::optional<double> rival_distance;
  while (recurrence.agreeing < kConvincing && recurrence.starts < kMostStarts &&
         !task.monitor.halted()) {
    OuterSearch other = best.afresh();
    other.grow(true);
    starts.push_back({other.model(), score_of(other, task)});
    if (other.is_exact() || starts.back().score < score_of(best, task)) best = std::move(other);
    if (best.is_exact()) return;

    const OuterModel& model = best.model();
    const double least = score_of(best, task), reach = square(kAgreement) * model.mean_variance();
    recurrence = {recurrence.starts + 1, 0, 2};
    rival_distance.reset();
    for (const Start& start : starts) {
      const double distance = model.squared_distance(start.model);
      if (distance <= reach) {
        ++recurrence.agreeing;
      } else if (start.score < kAsGood * least) {
        rival_distance = std::sqrt(distance);
      }
    }
  }
  evidence.recurrence = recurrence;
  evidence.rival_distance = rival_distance;
}

}  // namespace ff
