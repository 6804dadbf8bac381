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
    case Reason::kTooManyOutliers:
      return format(
          "%.1f%% of the entries are outliers, over the %.1f%% at which the split can be trusted; "
          "raise the rank or outlier_fraction",
          100 * doubt.found, 100 * doubt.threshold);
    case Reason::kOutliersInMisfit:
      return format(
          "the misfit of %.3g is too uneven for noise (its tails measure %.2f, over %.2f); raise "
          "outlier_fraction or the rank, or use method=\"auto\"",
          e.misfit, doubt.found, doubt.threshold);
    case Reason::kOutliersInPatch:
      return format(
          "the outliers fill a patch of %td rows and %td columns, with signs like those of a "
          "component (coherence %.2f, over %.2f), so the split is not identifiable; raise the rank "
          "if they are signal, or pass video=True if they are foreground",
          e.split->patch->rows, e.split->patch->cols, doubt.found, doubt.threshold);
    case Reason::kLineOfOutliers:
      return format(
          "most of the matrix fits exactly, but %s %td keeps a misfit of %.3g: too many of its "
          "entries are outliers to recover it; drop it, or ignore its estimate",
          e.split->left_behind->line.kind, e.split->left_behind->line.index, doubt.found);
    case Reason::kComponentOfOneLine:
      return format(
          "%s %td has a component nearly to itself (leverage %.3f, over %.2f), which could as well "
          "be outliers; the split is not identifiable: lower the rank, or rescale or drop that "
          "line",
          e.split->leverage->line.kind, e.split->leverage->line.index, doubt.found,
          doubt.threshold);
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
