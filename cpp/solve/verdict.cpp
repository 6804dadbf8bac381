#include "solve/verdict.hpp"

#include "solve/thresholds.hpp"

namespace ff {

namespace {

std::optional<Doubt> judge_split(const SplitEvidence& e) {
  using enum Reason;
  const double most = std::min(
      kMostOutliers, kDeclaredShareSlack * e.declared_share.value_or(1) + kDeclaredShareMargin);
  if (e.left_behind) return Doubt{kLineOfOutliers, e.left_behind->value, 0};
  if (e.outlier_share > most) return Doubt{kTooManyOutliers, e.outlier_share, most};
  if (e.misfit_tails > kLongestTails)
    return Doubt{kOutliersInMisfit, *e.misfit_tails, kLongestTails};
  if (e.patch && e.patch->coherence > kMostCoherence) {
    return Doubt{kOutliersInPatch, e.patch->coherence, kMostCoherence};
  }
  if (e.leverage && e.leverage->value > kMostLeverage) {
    return Doubt{kComponentOfOneLine, e.leverage->value, kMostLeverage};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Doubt> judge(const Evidence& e) {
  using enum Reason;
  if (e.census && e.census->spare() <= 0) {
    return Doubt{kTooFew, e.census->measurements, e.census->unknowns};
  }
  if (e.spare_for_noise && *e.spare_for_noise < kLeastSpareForNoise) {
    return Doubt{kNoiseUnknown, *e.spare_for_noise, kLeastSpareForNoise};
  }
  if (e.negative_part) return Doubt{kNotPositive, *e.negative_part, 0};
  if (e.all_negative) return Doubt{kAllNegative, 0, 0};
  if (e.separated) return Doubt{kSeparated, 0, 0};
  if (e.least_misfit) return Doubt{kSaddle, e.misfit, *e.least_misfit};
  if (e.rival_model) {
    const auto [reason, ratio] = *e.rival_model;
    const bool is_centring = reason == kCentered || reason == kNotCentered;
    const double decisive = is_centring ? kDecisiveRoughness : kDecisiveNoiseRatio;
    if (ratio < decisive) return Doubt{reason, ratio, decisive};
  }
  if (e.undetermined) return Doubt{kUndetermined, 0, 0};
  if (e.groups > 1) return Doubt{kGroups, double(e.groups), 1};
  if (e.noise && e.noise->found > kDeclaredNoiseSlack * e.noise->declared) {
    return Doubt{kMoreNoiseThanDeclared, e.noise->found, e.noise->declared};
  }
  if (const std::optional<Doubt> doubt = e.split ? judge_split(*e.split) : std::nullopt)
    return doubt;
  if (e.skill && !(*e.skill > kLeastSkill)) {
    return Doubt{kNoBetterThanChance, *e.skill, kLeastSkill};
  }
  if (e.crowding && *e.crowding > kMostCrowding) return Doubt{kCrowded, *e.crowding, kMostCrowding};
  if (e.recurrence && e.recurrence->agreeing < e.recurrence->needed) {
    return Doubt{kLocalMinimum, double(e.recurrence->agreeing), double(e.recurrence->needed)};
  }
  if (e.rival_distance) return Doubt{kNotUnique, *e.rival_distance, e.error};
  if (!(e.error < kLargestError)) return Doubt{kTooNoisy, e.error, kLargestError};
  return std::nullopt;
}

Report conclude(const Monitor& monitor, const Evidence& evidence, const Advice& advice,
                std::string summary) {
  Report report;
  report.history = monitor.history();
  report.passes = monitor.passes();
  report.residual = evidence.misfit;
  if (!report.history.empty()) report.history.back() = evidence.misfit;
  switch (monitor.halt()) {
    case Halt::kStopped:
      report.status = Status::kStopped;
      report.message = format("stopped by the callback after %td iterations, at a misfit of %.3g",
                              monitor.iterations(), evidence.misfit);
      break;
    case Halt::kMaxIter:
      report.status = Status::kMaxIter;
      report.message = format(
          "the misfit is still %.3g after max_iter=%td iterations (tol=%.3g); raise max_iter%s",
          evidence.misfit, monitor.controls().max_iter, monitor.controls().tol,
          advice.takes_init ? ", or pass this fit as init to go on" : "");
      break;
    case Halt::kDiverged:
      report.status = Status::kDiverged;
      report.message = format(
          "the iteration diverged after %td steps, from a misfit of %.3g; lower the method's step, "
          "or use method=\"auto\"",
          monitor.iterations(), evidence.misfit);
      break;
    case Halt::kNone:
      if (const std::optional<Doubt> doubt = judge(evidence)) {
        report.reason = doubt->reason;
        report.message = describe(*doubt, evidence, advice);
      } else {
        report.status = Status::kConverged;
        report.message = std::move(summary);
      }
  }
  return report;
}

}  // namespace ff
