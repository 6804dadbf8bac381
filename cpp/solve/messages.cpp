// The words for each doubt: the figure, the threshold and the remedy.
#include <algorithm>
#include <cmath>

#include "solve/verdict.hpp"

namespace ff {

std::string describe(const Doubt& doubt, const Evidence& e, const Advice& advice) {
  const auto rival = [&](const char* reading, const char* remedy) {
    return format("the fit leaves a misfit of %.3g, and %s leaves %.2g of that, under %.2g: %s",
                  e.misfit, reading, doubt.found, doubt.threshold, remedy);
  };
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
    case Reason::kAllNegative:
      return "no intensity is above zero and some are below; check their sign, and that they are "
             "not logarithms";
    case Reason::kSeparated:
      return format(
          "the fit runs off to infinity (misfit %.3g): a hyperplane separates the outcomes, so "
          "only a rough direction of x is known; add rows",
          e.misfit);
    case Reason::kSaddle:
      return format(
          "descent stopped at a saddle point with a misfit of %.3g, where the best is %.3g; "
          "start at random, or use method=\"perturbed-gd\"",
          doubt.found, doubt.threshold);
    case Reason::kAmplitudes:
      return rival("reading the data as amplitudes", "pass them as amplitude=");
    case Reason::kIntensities:
      return rival("reading the data as intensities", "pass them as intensity=");
    case Reason::kComplexSignal:
      return rival("a complex signal in place of a real one", "pass signal=\"complex\"");
    case Reason::kHigherRank:
      return rival("one more component", "raise the rank");
    case Reason::kWrongPrior:
      return rival("an unconstrained signal", "check signal=, support= and sparsity=");
    case Reason::kCentered:
    case Reason::kNotCentered: {
      const bool centered = doubt.reason == Reason::kCentered;
      return format(
          "the signal alternates in sign from pixel to pixel; with zero frequency %s of each frame "
          "it would be %.2g as rough, under %.2g: pass centered=%s",
          centered ? "in the middle" : "at index 0", doubt.found, doubt.threshold,
          centered ? "True" : "False");
    }
    case Reason::kNoBetterThanChance:
      return format(
          "the fit (misfit %.3g) predicts the data no better than chance: its skill is %.2g, not "
          "above %.2g; %s, or %s",
          e.misfit, doubt.found, doubt.threshold, advice.check_model, advice.more_data);
    case Reason::kCrowded:
      return format(
          "with %.2g unknowns for each measurement, over %.2g, a misfit of %.3g may as well be a "
          "wrong local minimum as noise; %s",
          doubt.found, doubt.threshold, e.misfit, advice.more_data);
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
