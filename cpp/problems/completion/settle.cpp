// The descent of the free energy at a given rank: sweeps while they are quick, and variable
// projection where they crawl. Between steps the noise and the priors are learnt.
#include <cmath>
#include <utility>

#include "problems/completion/completion.hpp"
#include "problems/completion/varpro.hpp"

namespace ff {
namespace {

// A step's squared change, over the posterior variance, that counts as none: 1.4% of an error bar.
constexpr double kSettledChange = 2e-4;
// With a trend it is 4.5%. The prior variance of what the features explain creeps towards zero for
// ever, and on MovieLens the held-out error stops changing well before this.
constexpr double kSettledWithTrend = 2e-3;
// For bulk data it is 14% of an error bar, which adds about 2% to the error's variance.
constexpr double kBulkChange = 0.02;
// Changes in the log of the noise in a step: one that counts as none, and one that is slow.
constexpr double kSettledFall = 1e-3;
constexpr double kSlowFall = 0.05;
constexpr int kSlowStepsToAsk = 3;  // whether the descent has gone far enough
// Factors can trade places for ever, to no gain. The descent ends if so many steps, or passes,
// lower the free energy by less than a likelihood ratio test would notice, or than this for each
// entry.
constexpr int kDriftSteps = 40;
constexpr double kDriftPasses = 800;
constexpr double kNoticeableGain = 5;
constexpr double kDriftGain = 1e-3;
// Near rounding, it ends if they leave more than this share of the least squared error so far.
constexpr double kDriftError = 0.8;
// A misfit within this factor of the data's rounding cannot be told from it.
constexpr double kRoundingMargin = 1e3;
// There, steps that move the fit by this share of the squared error, and gain nothing, are
// rounding.
constexpr double kChurn = 0.1;

// Lines of one length may share a covariance if an entry's mean leverage is below this. At the
// leverage of MovieLens with 100,000 ratings, two to three times more, it kills weak components.
constexpr double kLightLeverage = 0.07;

// Sweeps crawl if so many of them do not cut the squared change by this factor.
constexpr int kCrawlSweeps = 10;
constexpr double kCrawlFactor = 10;

// The columns' noise is learnt in this many first sweeps, by which it has settled.
constexpr int kWeighingSweeps = 12;
// While the noise falls to less than this share in a sweep, the misfit is not yet noise.
constexpr double kNoiseStillFalling = 0.3;

class Settler {
 public:
  Settler(Completion& job, const Settling& plan) : job_(job), model_(*job.model), plan_(plan) {}

  void run() {
    for (int calm = 0; calm < 2 && job_.monitor.may_continue();) {
      const double last_error = model_.squared_error;
      const bool has_moved = step();
      if (!job_.report_step() || !has_moved) return;
      const double before = model_.noise;
      const bool is_same_model = learn();
      const double fall = std::abs(std::log(model_.noise / before));
      is_falling_ = model_.noise < kNoiseStillFalling * before;
      ++steps_;
      slow_steps_ = fall < kSlowFall ? slow_steps_ + 1 : 0;
      if (is_same_model && model_.squared_error <= plan_.slack * job_.exact_error()) return;
      if (steps_ <= plan_.reweighings) continue;
      if (slow_steps_ >= kSlowStepsToAsk && plan_.is_far_enough && plan_.is_far_enough()) return;
      if (is_drifting()) return;
      calm = is_same_model && is_settled(fall, last_error) ? calm + 1 : 0;
      if (calm > 0 && job_.is_bulk()) return;
      if (choose_order(calm > 0)) calm = 0;
    }
  }

 private:
  bool step() {
    const double energy = model_.free_energy;
    const double passes = job_.monitor.passes();
    if (!projection_) {
      const bool has_moved = sweep();
      sweep_pace_ = (energy - model_.free_energy) / (job_.monitor.passes() - passes);
      return has_moved;
    }
    const bool is_plain = model_.is_near_rounding() && !job_.mixes_quickly();
    const bool has_moved =
        projection_->step(model_, is_plain ? Spread::kNone : Spread::kOwn, job_.monitor);
    const double pace = (energy - model_.free_energy) / (job_.monitor.passes() - passes);
    ceiling_ = model_.free_energy;
    if (is_plain) return has_moved;
    // Among entries at random places the second order has to earn its cost. Elsewhere sweeps would
    // stop short of the minimum.
    if (!has_moved || (job_.mixes_quickly() && pace < sweep_pace_)) projection_.reset();
    return true;
  }

  Spread choose_spread() {
    if (own_spreads_) return Spread::kOwn;
    const Spread spread = model_.cheapest_spread();
    const bool is_light = model_.parameters() < kLightLeverage * job_.samples.size();
    return spread == Spread::kOwn && is_light && job_.is_bulk() ? Spread::kByLength : spread;
  }

  // Three shortcuts make a sweep fast, and any of them may raise the free energy: one covariance
  // for all lines, a leap in the noise, and rounding. Such a sweep is taken back. Single precision
  // is given up first, and then the other two; each update then lowers the free energy by
  // construction. Returns false if rounding alone is left.
  bool sweep() {
    const Variational::Mark mark = model_.mark();
    const bool is_single = may_be_single_ && job_.allows_single(is_falling_);
    job_.monitor.count_passes(model_.sweep(choose_spread(), model_.best_relaxation(), is_single));
    const double resolution = kSettledChange * std::min(model_.parameters(), job_.samples.size());
    const bool is_lower = model_.free_energy < ceiling_ + resolution ||
                          (model_.is_near_rounding() && model_.squared_error < mark.squared_error);
    if (!is_lower) {
      job_.monitor.count_passes(model_.return_to(mark, safe_noise_));
      if (is_cautious_) return false;
      may_be_single_ = false;
      if (!is_single) is_cautious_ = own_spreads_ = true;
    }
    ceiling_ = model_.free_energy;
    return true;
  }

  // Returns false if the rank has changed.
  bool learn() {
    const double before = model_.noise;
    const bool is_reweighted = learn_weights();
    safe_noise_ = std::max(model_.expected_noise(), job_.least_noise());
    model_.noise = is_cautious_ ? safe_noise_ : std::max(model_.likely_noise(), job_.least_noise());
    ceiling_ += model_.learn_priors();
    const Index lost = model_.prune(job_.negligible());
    if (lost) job_.noise_at_last_loss = std::max(model_.noise, before);
    // The free energies of two different models do not compare.
    if (is_reweighted || !model_.has_covariances()) ceiling_ = INFINITY;
    return lost == 0;
  }

  // A noisy column left at full weight would be given a component of its own, so the columns are
  // weighed early. Returns whether any weight has changed.
  bool learn_weights() {
    const Vector before = model_.cols.weights;
    // Once the components have faded, the rows' weights can hide no further one.
    const bool is_weighing = !job_.request.noise && steps_ < kWeighingSweeps;
    if (steps_ < plan_.reweighings || (is_weighing && job_.has_faded())) {
      job_.weighs_rows = true;
      model_.learn_weights(model_.rows);
      model_.learn_weights(model_.cols);
      return true;
    }
    if (!is_weighing || job_.weighs_rows) return false;
    // In a band, uneven misfit is more likely a twist, which weights would excuse.
    if (job_.coverage.shows_noise_of_columns(model_.layout.rank) && !model_.is_near_rounding() &&
        model_.likely_noise() > kNoiseStillFalling * model_.noise && job_.mixes_quickly()) {
      model_.learn_weights(model_.cols);
    } else {
      model_.cols.weights = before.cwiseSqrt();
    }
    return model_.cols.weights != before;
  }

  bool is_settled(double fall, double last_error) const {
    if (projection_ && !projection_->was_unhindered()) return false;
    if (model_.is_near_rounding()) fall = std::log(last_error / model_.squared_error);
    const double settled = model_.has_trend() ? kSettledWithTrend : kSettledChange;
    if (model_.change <= settled * model_.variance && fall < kSettledFall) return true;
    if (model_.change <= kBulkChange * model_.variance && job_.is_bulk()) return true;
    const double rounding = square(kRoundingMargin * job_.samples.precision()) * job_.units.energy;
    return slow_steps_ >= 2 && model_.squared_error < rounding &&
           model_.change > kChurn * model_.squared_error;
  }

  bool is_drifting() {
    least_error_ = std::min(least_error_, model_.squared_error);
    const double passes = job_.monitor.passes();
    if (steps_ < step_mark_ + kDriftSteps && passes < pass_mark_ + kDriftPasses) return false;
    step_mark_ = steps_;
    pass_mark_ = passes;
    const double gain = std::exchange(energy_mark_, model_.free_energy) - model_.free_energy;
    const double earlier_error = std::exchange(error_mark_, least_error_);
    if (model_.is_near_rounding()) return least_error_ > kDriftError * earlier_error;
    return gain < std::max(kNoticeableGain, kDriftGain * job_.samples.size());
  }

  // Sweeps may also seem calm while a slow mode is still far from its place. Returns whether the
  // second order has just been taken up.
  bool choose_order(bool is_calm) {
    if (projection_ || model_.layout.rank == 0) return false;
    if (steps_ == 1) change_mark_ = model_.change;
    bool crawls = false;
    if (steps_ % kCrawlSweeps == 0) {
      crawls = kCrawlFactor * model_.change > std::exchange(change_mark_, model_.change);
    }
    const bool is_due =
        crawls ? steps_ >= next_attempt_ : is_calm && next_attempt_ == 0 && !job_.mixes_quickly();
    if (!is_due) return false;
    next_attempt_ = 2 * steps_;
    own_spreads_ = job_.has_crawled = true;
    projection_.emplace(job_.mixes_quickly() ? VariableProjection::kRough
                                             : VariableProjection::kClose);
    return true;
  }

  Completion& job_;
  Variational& model_;
  const Settling& plan_;
  std::optional<VariableProjection> projection_;  // while steps are of the second order

  double ceiling_ = INFINITY;  // the free energy that the next step must not exceed
  double safe_noise_ = model_.noise;
  bool is_cautious_ = false;
  bool may_be_single_ = true;
  bool is_falling_ = false;  // the noise, in the last step
  bool own_spreads_ = job_.has_crawled;
  double sweep_pace_ = 0;  // the last sweep's gain in free energy, for each pass

  int steps_ = 0;
  int slow_steps_ = 0;    // in a row
  int next_attempt_ = 0;  // at the second order
  double least_error_ = INFINITY;
  // As they were at the start of their windows.
  int step_mark_ = 0;
  double pass_mark_ = job_.monitor.passes();
  double energy_mark_ = INFINITY;
  double error_mark_ = INFINITY;
  double change_mark_ = INFINITY;
};

}  // namespace

void settle(Completion& job, const Settling& plan) { Settler(job, plan).run(); }

}  // namespace ff
