#include "problems/implicit/implicit.hpp"

#include <cmath>
#include <stdexcept>

#include "problems/implicit/held_out.hpp"

namespace ff {
namespace {

// Where the search starts. The weight is the mean over the clicks; the regularization is a multiple
// of it, in units of the largest singular value that clicks at random places would have.
constexpr Index kFirstRank = 64, kMostFoundRank = 256;
constexpr double kFirstWeight = 4, kFirstThreshold = 0.55;
constexpr double kFirstExponent = 0.5, kExponentStep = 0.25;

// A setting is judged after this many sweeps from the best fit so far. New components start at
// random, and need more.
constexpr int kSweepsOfATrial = 3, kSweepsAfterGrowth = 5;
constexpr int kMostMoves = 6;  // of one setting in one direction

// Following smaller leads chose worse settings than the first, on MovieLens 100K.
constexpr double kClearStandardErrors = 1.5, kClearGainFromRank = 0.05;

// Over-relaxation of all but the first sweep under a setting, and the last before a score.
constexpr double kRelaxation = 1.4;

// Beside a larger weight, single precision loses the weight of 1 that the empty cells have.
constexpr double kLargestWeight = 1e7;

struct Setting {
  Index rank;
  double weight;  // the mean over the clicks
  double regularization, exponent;
};

enum class Knob { kRegularization, kWeight, kExponent, kRank };
enum class Outcome { kWorse, kAlike, kBetter };

// Gives the clicks strengths of at most 1, whatever the scale of the counts.
void weigh(ClickLines& lines, double exponent) { lines.weigh(lines.largest_count(), exponent); }

// The weight of the largest count.
double checked_weight(double weight) {
  if (weight <= kLargestWeight) return weight;
  throw std::invalid_argument(
      format("the largest count gets a weight of %.3g, above %.0e; lower confidence or exponent",
             weight, kLargestWeight));
}

class Fitter {
 public:
  Fitter(Clicks& clicks, const ImplicitRequest& request)
      : clicks_(clicks),
        request_(request),
        monitor_(request.controls),
        random_(request.controls.seed),
        users_(clicks.users.lines.count),
        items_(clicks.items.lines.count),
        best_{first_setting(), WeightedAls(users_, items_)} {}

  ImplicitResult run() {
    Evidence evidence;
    std::string tested;
    best_.model.resize(best_.setting.rank, starting_value(best_.setting), random_);
    if (!request_.rank || !request_.regularization || !request_.confidence) {
      search();
      evidence.skill = best_.score.skill;
      tested = format("; the first ten recommendations held %.0f%% of the held-out clicks",
                      100 * best_.score.recall);
    }
    settle();
    evidence.misfit = best_.misfit;
    if (best_.model.rank() == 0) evidence.skill = 0;

    ImplicitResult result;
    result.factors = best_.model.estimate();
    result.factors.pad_to(request_.rank.value_or(0));
    result.regularization = best_.setting.regularization;
    result.exponent = best_.setting.exponent;
    result.confidence = request_.confidence.value_or(weighting(best_.setting).confidence /
                                                     std::pow(largest_count(), result.exponent));
    const Advice advice{
        "add clicks",
        request_.regularization ? "lower regularization" : "check that users have items in common",
        false};
    result.report =
        conclude(monitor_, evidence, advice,
                 format("converged at rank %td, regularization %.3g and confidence %.3g",
                        best_.model.rank(), result.regularization, result.confidence) +
                     tested);
    return result;
  }

 private:
  struct Trial {
    Setting setting;
    WeightedAls model;
    RankingScore score = {};
    double misfit = 1;  // the root of the loss, relative to that of zero factors
  };

  double largest_count() const { return clicks_.users.largest_count(); }
  Index most_rank() const { return std::min({users_, items_, kMostFoundRank}); }

  bool chooses_exponent() const {
    return !request_.exponent && !request_.confidence && clicks_.users.counts_differ();
  }

  Setting first_setting() {
    Setting setting;
    setting.rank = request_.rank.value_or(std::min(kFirstRank, most_rank()));
    setting.exponent = request_.exponent.value_or(chooses_exponent() ? kFirstExponent : 1);
    use_exponent(setting.exponent);
    setting.weight = kFirstWeight;
    if (request_.confidence) {
      const double largest = *request_.confidence * std::pow(largest_count(), setting.exponent);
      setting.weight = checked_weight(largest) * mean_strength_;
    }
    const double size = clicks_.size();
    const double chance_value = std::sqrt(size / users_) + std::sqrt(size / items_);
    setting.regularization =
        request_.regularization.value_or(kFirstThreshold * chance_value * setting.weight);
    return setting;
  }

  void use_exponent(double exponent) {
    if (exponent_ == exponent) return;
    exponent_ = exponent;
    weigh(clicks_.users, exponent);
    weigh(clicks_.items, exponent);
    mean_strength_ = clicks_.users.mean_strength();
    if (held_out_) held_out_->hide(clicks_);
  }

  Weighting weighting(const Setting& setting) {
    use_exponent(setting.exponent);
    return {std::min(setting.weight / mean_strength_, kLargestWeight), setting.regularization};
  }

  // A new component must not be so weak that the first regression shrinks it to nothing.
  static double starting_value(const Setting& setting) { return 1 + setting.regularization; }

  void sweep(Trial& trial, double relaxation) {
    const double loss = trial.model.sweep(clicks_, weighting(trial.setting), relaxation);
    trial.misfit = std::sqrt(std::max(loss, 0.0) / (trial.setting.weight * clicks_.size()));
    monitor_.count_passes(2);
    monitor_.step(trial.misfit, [&] { return trial.model.estimate().snapshot(); });
  }

  void evaluate(Trial& trial, int sweeps) {
    for (int k = 0; k < sweeps && monitor_.may_continue(); ++k) {
      sweep(trial, k + 1 < sweeps && k > 0 ? kRelaxation : 1);
    }
    trial.score = held_out_->score(trial.model, clicks_);
  }

  // The best setting with one knob turned a step up (+1) or down (-1), if that may be done.
  std::optional<Setting> moved(Knob knob, int direction) const {
    Setting setting = best_.setting;
    const double doubling = std::pow(2.0, direction);
    bool is_free = false;
    switch (knob) {
      case Knob::kRegularization:
        setting.regularization *= std::sqrt(doubling);
        is_free = !request_.regularization;
        break;
      case Knob::kWeight:
        setting.weight *= doubling;
        if (!request_.regularization)
          setting.regularization *= doubling;  // as many components live
        is_free = !request_.confidence;
        break;
      case Knob::kExponent:
        setting.exponent += kExponentStep * direction;
        is_free = chooses_exponent() && 0 <= setting.exponent && setting.exponent <= 1;
        break;
      case Knob::kRank:
        setting.rank = std::clamp<Index>(best_.model.rank() * doubling, 1, most_rank());
        // If the regularization has removed components, it would remove further ones too.
        is_free = !request_.rank && setting.rank != best_.model.rank() &&
                  (direction < 0 || best_.model.rank() == best_.setting.rank);
    }
    return is_free ? std::optional(setting) : std::nullopt;
  }

  // Fits that setting from the best fit, which it replaces if it ranks the held-out clicks better.
  Outcome try_move(Knob knob, int direction) {
    const std::optional<Setting> setting = moved(knob, direction);
    if (!setting || !monitor_.may_continue()) return Outcome::kWorse;
    Trial trial{*setting, best_.model.copy()};
    trial.model.resize(setting->rank, starting_value(*setting), random_);
    evaluate(trial, trial.model.rank() > best_.model.rank() ? kSweepsAfterGrowth : kSweepsOfATrial);
    const Lead lead(trial.score.gains, best_.score.gains);
    if (lead.mean < 0 || trial.score.gains.size() == 0) return Outcome::kWorse;
    // A higher rank seldom does harm, so any lead will do. But the next costs three times as much.
    const bool grows = knob == Knob::kRank && direction > 0;
    const double clear = grows ? kClearGainFromRank * best_.score.gains.mean()
                               : kClearStandardErrors * lead.standard_error;
    const bool is_clear = lead.mean > clear || best_.model.rank() == 0;
    if (is_clear || grows) best_ = std::move(trial);
    return is_clear ? Outcome::kBetter : Outcome::kAlike;
  }

  // Turns a knob for as long as that clearly helps. Returns whether it did.
  bool climb(Knob knob, int direction) {
    Outcome first = try_move(knob, direction);
    if (first == Outcome::kWorse) {
      direction = -direction;
      first = try_move(knob, direction);
    }
    if (first != Outcome::kBetter) return false;
    for (int moves = 1; moves < kMostMoves; ++moves) {
      if (try_move(knob, direction) != Outcome::kBetter) break;
    }
    return true;
  }

  // Coordinate search, with the costly knob last. The best regularization depends on all others.
  void search() {
    held_out_.emplace(clicks_, random_);
    held_out_->hide(clicks_);
    evaluate(best_, kSweepsAfterGrowth);
    climb(Knob::kRegularization, -1);
    const bool exponent_moved = climb(Knob::kExponent, -1);
    const bool weight_moved = climb(Knob::kWeight, +1);
    if (exponent_moved || weight_moved) climb(Knob::kRegularization, -1);
    if (climb(Knob::kRank, +1)) climb(Knob::kRegularization, +1);
    held_out_.reset();
    exponent_.reset();
  }

  // Sweeps over all clicks until the loss falls by less than `tol` of itself.
  void settle() {
    double last = INFINITY;
    for (int sweeps = 0; monitor_.may_continue(); ++sweeps) {
      sweep(best_, sweeps > 0 ? kRelaxation : 1);
      const double loss = square(best_.misfit);
      if (last - loss <= request_.controls.tol * loss) return;
      last = loss;
    }
  }

  Clicks& clicks_;
  const ImplicitRequest& request_;
  Monitor monitor_;
  Random random_;
  const Index users_, items_;
  std::optional<HeldOutClicks> held_out_;
  std::optional<double> exponent_;  // that the strengths have
  double mean_strength_ = 1;
  Trial best_;
};

}  // namespace

ImplicitResult fit_implicit(Clicks& clicks, const ImplicitRequest& request) {
  if (clicks.size() == 0) {
    throw std::invalid_argument("clicks holds no positive count; expected at least one");
  }
  return Fitter(clicks, request).run();
}

FoldedUsers fold_in_clicks(ClickLines& users, const Matrix& items, double regularization,
                           double confidence, double exponent) {
  if (users.lines.entries() == 0) return {Matrix::Zero(users.lines.count, items.cols()), 0};
  weigh(users, exponent);
  const double largest = checked_weight(confidence * std::pow(users.largest_count(), exponent));
  FoldedUsers folded = fold_in_users(users, items, {largest, regularization});
  folded.loss /= largest * users.mean_strength() * users.lines.entries();
  return folded;
}

}  // namespace ff
