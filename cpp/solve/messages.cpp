// The words for each doubt: the figure, the threshold and the remedy.
#include <algorithm>
#include <cmath>

#include "solve/verdict.hpp"

namespace ff {

std::string describe(const Doubt& doubt, const Evidence& e, const Advice& advice) {
  switch (doubt.reason) {
    case Reason::kTooFew:
      return format("%.0f measurements are too few: they cannot determine %.0f real unknowns; %s",
                    doubt.found, doubt.threshold, advice.more_data);
    case Reason::kNoiseUnknown:
      return format(
          "the fit leaves %.0f measurements to spare, too few to tell noise from signal (it takes "
          "%.0f); %s, or give noise_std",
          std::floor(std::max(doubt.found, 0.0)), doubt.threshold, advice.more_data);
    case Reason::kNotPositive:
      return format(
          "the data are not positive semidefinite: negative eigenvalues hold %.3g of their size; "
          "pass psd=False",
          doubt.found);
    case Reason::kGroups:
      return format(
          "the unknowns fall into %.0f groups that the measurements do not link, so how the groups "
          "relate is unknown; add measurements that link them",
          doubt.found);
    case Reason::kUndetermined:
      return format("%s %td is not determined by the data; %s", e.undetermined->kind,
                    e.undetermined->index, advice.more_data);
    case Reason::kMoreNoiseThanDeclared:
      return format(
          "the misfit suggests noise of %.3g, over twice noise_std=%.3g; leave noise_std unset, or "
          "%s",
          doubt.found, doubt.threshold, advice.check_model);
    case Reason::kNoBetterThanChance:
      return format(
          "the fit (misfit %.3g) predicts the data no better than chance: its skill is %.2g, not "
          "above %.2g; %s, or %s",
          e.misfit, doubt.found, doubt.threshold, advice.check_model, advice.more_data);
    case Reason::kLocalMinimum:
      return format(
          "the best of %d start%s, with a misfit of %.3g, may be a wrong local minimum: %.0f "
          "reached it, where it takes %.0f; %s, or %s",
          e.recurrence->starts, e.recurrence->starts == 1 ? "" : "s", e.misfit, doubt.found,
          doubt.threshold, advice.more_data, advice.check_model);
    case Reason::kNotUnique:
      return format(
          "different answers fit these data equally well (misfit %.3g): another lies at a relative "
          "distance of %.2g; %s",
          e.misfit, doubt.found, advice.more_data);
    case Reason::kTooNoisy:
      return format("a misfit of %.3g leaves an expected relative error of %.2g, above %.2g; %s",
                    e.misfit, doubt.found, doubt.threshold, advice.more_data);
  }
  return {};
}

}  // namespace ff
