// The descent of method="auto": start at rank 0 and descend. When that stalls, search for more
// components; failing that, narrow the limits or squeeze; failing that, what is left is noise.
#include <cmath>
#include <utility>

#include "problems/robust/growth.hpp"
#include "problems/robust/stages.hpp"

namespace ff {
namespace {

using robust::Squeeze;
using robust::Stage;
using robust::Trial;

// If the first measured limits set aside more than this share, outliers have inflated the levels.
constexpr double kRiddled = 0.12;

// A level over this share of the entries' size may be outliers that pass for noise.
constexpr double kSuspiciousLevel = 0.05;

// A video has a scene if its median frame leaves a level below this share of a typical entry.
constexpr double kSceneLevel = 0.3;

// A limit of k levels settles where it keeps a share ln k of a line, here 47%: less than the scene
// has of any pixel. The search for modes ends once the levels fall by less than kModeFall a pass.
constexpr double kModeLimit = 1.6, kModeFall = 0.08;

// Lines lag if their level is this many usual ones: few while the usual level is still falling.
constexpr double kLagWhileFalling = 30;

// A step whose square is this share of the statistical error changes nothing that matters.
constexpr double kNegligibleChange = 1e-3;

// Double precision takes over at a level of this many roundings.
constexpr double kRoughLevel = 1e3;

// A fit is exact once the misfit is, and no line's level is over this many exact misfits.
constexpr double kWorstExactLevel = 1e3;

// Wide limits narrow by this factor at each stall.
constexpr double kNarrowing = 0.4;

class Separator {
 public:
  Separator(Separation& job, double first_limit)
      : job_(job), stepper_(job), growth_(job, stepper_) {
    if (first_limit > 0) {
      stage_ = Stage::kNarrowing;
      stepper_.least_limit = std::max(first_limit, job.least_limit);
      job.limits.rows.setConstant(stepper_.least_limit);
    } else if (job.monitor.iterations() > 0) {
      stage_ = Stage::kTrimming;
    }
  }

  void run() {
    // Without limits, nothing would keep the squares within the range of single precision.
    if (job_.expects_outliers()) job_.data.roughen();
    if (job_.request.video && job_.rank() == 0 && job_.expects_outliers() && job_.least_limit == 0)
      start_from_median_frame();
    while (job_.monitor.may_continue() && iterate()) {
    }
    if (job_.is_exact()) stepper_.balance(kLeastOutlier * job_.exact_misfit());
    job_.left_structure = growth_.left_structure();
  }

 private:
  bool is_squeezing() const { return stage_ == Stage::kSqueezing; }
  bool most_lines_are_exact() const { return stepper_.level() <= job_.exact_misfit(); }

  // Returns whether to go on.
  bool iterate() {
    stepper_.measure(growth_.search());
    if (!job_.step()) return false;
    trend_.update(stepper_);
    const double finest = std::min(stepper_.level(), job_.misfit());
    if (finest < kRoughLevel * job_.data.precision * job_.size) job_.data.sharpen();
    if (stage_ == Stage::kNarrowing && job_.is_exact()) {
      end_narrowing();
      set_limits();
      return true;
    }
    if (!is_squeezing() && stage_ != Stage::kNarrowing && is_exact()) return try_lower_rank();

    const double change = stepper_.descend(growth_.met_real_noise());
    if (!growth_.search()) stepper_.balance(growth_.was_forced() ? 0 : stepper_.noise_edge() / 2);
    if (trial_has_stalled() || !plan(change)) return trial_ && abandon_trial();
    set_limits();
    return true;
  }

  void set_limits() {
    if (is_squeezing()) {
      stepper_.set_limits(0, squeeze_.limit, Influence::kClip);
    } else if (stage_ == Stage::kSeekingModes) {
      stepper_.set_limits(0, kModeLimit, Influence::kTrim);
    } else if (job_.has_scene) {
      // Foreground raises the levels of the lines that it lingers on, but not the kept misfit.
      // A constant border lowers the level of every frame, but not that of the usual pixel.
      const double level = std::max(stepper_.rows.usual, stepper_.cols.usual);
      const double usual = std::min(Levels::kLimit * level, Levels::kDeviations * job_.misfit());
      stepper_.set_limits(0, Squeeze::kFirst, Influence::kTrim);
      job_.limits.rows = job_.limits.rows.cwiseMax(usual);
    } else {
      const double lag = growth_.met_real_noise() ? Levels::kLag : kLagWhileFalling;
      stepper_.set_limits(lag, Squeeze::kFirst, Influence::kTrim);
    }
  }

  // Least squares would mix a slow object into the scene, and later components would then follow
  // it. The median of each pixel ignores it for up to half of the frames. It is that of the
  // magnitudes, and serves only if it then explains most of the data.
  void start_from_median_frame() {
    const Limits medians = job_.data.cuts({job_.left, job_.right}, 0.5);
    job_.monitor.count_passes(2);
    job_.left = job_.data.transposed ? medians.rows : Vector::Ones(job_.data.rows);
    job_.right = job_.data.transposed ? Vector::Ones(job_.data.cols) : medians.cols;
    stepper_.measure(nullptr);
    job_.has_scene = std::min(stepper_.rows.usual, stepper_.cols.usual) < kSceneLevel;
    if (!job_.has_scene) {
      job_.left.resize(job_.data.rows, 0);
      job_.right.resize(job_.data.cols, 0);
      return;
    }
    stepper_.balance(0);
    stage_ = Stage::kSeekingModes;
    set_limits();
  }

  // Decides what the next passes are for. Returns false if there is nothing left to try.
  bool plan(double change) {
    switch (stage_) {
      case Stage::kGuessedLimits:
        stage_ = Stage::kMeasuredLimits;
        grow();
        return true;
      case Stage::kMeasuredLimits:
        stage_ = Stage::kTrimming;
        if (job_.kept() < (1 - kRiddled) * job_.entries()) {
          begin_squeeze(true);
        } else {
          grow();
        }
        return true;
      case Stage::kNarrowing:
        if (!grow() && (trend_.has_stalled() || trend_.is_stuck())) narrow();
        return true;
      case Stage::kSeekingModes:
        if (trend_.fall() < kModeFall) {
          stage_ = Stage::kTrimming;
          trend_ = {};
        }
        return true;
      case Stage::kSqueezing:
        continue_squeeze();
        return true;
      case Stage::kTrimming:
        return !trend_.is_stuck() && (grow() || wait_or_squeeze(change));
    }
    return false;
  }

  // Begins or ends a search if it is time. Returns whether this pass belongs to one.
  bool grow() {
    if (growth_.search()) {
      if (growth_.search_is_complete()) end_search();
      return true;
    }
    if (trial_ || !(trend_.is_idle() || job_.rank() == 0) || !growth_.is_worth_a_search())
      return false;
    growth_.begin_search();
    return true;
  }

  void end_search() {
    const bool is_trimming = stage_ == Stage::kTrimming;
    if (is_trimming && !job_.has_scene && growth_.found_only_a_few_lines() &&
        may_squeeze_laggards()) {
      begin_squeeze(false);
      return;
    }
    const bool is_last_chance = squeezed_all_ || stepper_.level() < kSuspiciousLevel * job_.size;
    growth_.add_components(is_trimming && is_last_chance);
    trend_.restart();
  }

  void drop_component(Index k) {
    for (Matrix* factor : {&job_.left, &job_.right}) {
      factor->col(k) = factor->rightCols(1);
      factor->conservativeResize(Eigen::NoChange, factor->cols() - 1);
    }
  }

  // Wide limits let outliers in, and a component that has shrunk to a line or two is made of them.
  void drop_stray_components() {
    constexpr double kFewestLines = 2;  // a vector's length over its kurtosis
    const Eigen::ArrayXd rows = job_.data.rows / kurtosis(job_.left).array();
    const Eigen::ArrayXd cols = job_.data.cols / kurtosis(job_.right).array();
    for (Index k = job_.rank() - 1; k > 0; --k) {
      if (std::min(rows[k], cols[k]) < kFewestLines) drop_component(k);
    }
  }

  void narrow() {
    drop_stray_components();
    stepper_.least_limit *= kNarrowing;
    growth_.forget_failure();
    trend_.restart();
    const double natural =
        std::max({Levels::kLimit * stepper_.level(), job_.least_limit, job_.exact_misfit()});
    if (stepper_.least_limit < natural) end_narrowing();
  }

  void end_narrowing() {
    drop_stray_components();
    stepper_.least_limit = job_.least_limit;
    stage_ = Stage::kTrimming;
    trend_ = {};
  }

  // A stall calls for a squeeze. Without one to try, the descent ends once it has settled.
  bool wait_or_squeeze(double change) {
    if (growth_.met_real_noise() || job_.has_scene) return !trend_.has_stalled();
    const bool has_settled = most_lines_are_exact()
                                 ? trend_.worst_has_stalled()
                                 : trend_.is_steady() && change < kNegligibleChange;
    if ((has_settled || trend_.has_long_stalled()) && try_squeezing()) return true;
    return !has_settled;
  }

  // Another squeeze is worth trying at another rank, or once the levels have fallen well.
  bool may_squeeze_laggards() const {
    constexpr double kFallen = 0.3;
    const bool has_changed = squeeze_.rank != job_.rank() ||
                             stepper_.level() < kFallen * squeeze_.level ||
                             stepper_.mean_level() < kFallen * squeeze_.mean_level;
    return job_.expects_outliers() && has_changed &&
           (stepper_.rows.lags_far() || stepper_.cols.lags_far());
  }

  bool try_squeezing() {
    constexpr double kOverDeclared = 1.5;
    const std::optional<double> noise = job_.request.noise;
    const bool is_unexplained = noise ? job_.misfit() > kOverDeclared * *noise * job_.data.gain
                                      : stepper_.level() > kSuspiciousLevel * job_.size;
    if (may_squeeze_laggards()) {
      begin_squeeze(false);
    } else if (job_.expects_outliers() && !squeezed_all_ && is_unexplained &&
               !most_lines_are_exact()) {
      begin_squeeze(true);
    }
    return is_squeezing();
  }

  void begin_squeeze(bool of_all) {
    stage_ = Stage::kSqueezing;
    squeeze_ = {of_all, job_.rank(), stepper_.level(), stepper_.mean_level()};
    squeezed_all_ |= of_all;
    trend_.restart();
    growth_.drop_search();
    if (of_all) growth_.forget_failure();
  }

  void continue_squeeze() {
    if (squeeze_.limit > Squeeze::kTightest) {
      squeeze_.limit = std::max(Squeeze::kTightest, Squeeze::kTightening * squeeze_.limit);
    } else if (!(squeeze_.of_all && grow()) && squeeze_.is_over(trend_)) {
      stage_ = Stage::kTrimming;
      trend_.restart();
      if (job_.request.rank) growth_.forget_failure();
    }
  }

  // Every line must fit, or outliers that a wide limit lets in could be what is fitted exactly.
  bool is_exact() const {
    const double goal = job_.exact_misfit();
    return job_.misfit() <= goal &&
           (stepper_.worst_level() <= kWorstExactLevel * goal || !job_.expects_outliers());
  }

  // Returns whether there is more to do.
  bool try_lower_rank() {
    if (trial_ && job_.kept() < Trial::kLeastKept * trial_->kept) return abandon_trial();
    trial_.reset();
    if (trials_over_ || !job_.expects_outliers() || job_.rank() < 2) return false;
    Index worst = 0;
    const double concentration =
        kurtosis(job_.left).cwiseProduct(kurtosis(job_.right)).maxCoeff(&worst);
    if (concentration < Trial::kConcentrated) return false;
    const double size =
        job_.left.col(worst).norm() * job_.right.col(worst).norm() / std::sqrt(job_.area());
    trial_ = {job_.left, job_.right, job_.limits, job_.kept(), size};
    drop_component(worst);
    job_.limits.rows.setConstant(Squeeze::kFirst * size);
    growth_.drop_search();
    trend_ = {};
    return true;
  }

  bool trial_has_stalled() const {
    return trial_ && trend_.has_stalled() &&
           stepper_.level() > Trial::kStalledLevel * trial_->component_size;
  }

  bool abandon_trial() {
    job_.left = std::move(trial_->left);
    job_.right = std::move(trial_->right);
    job_.limits = std::move(trial_->limits);
    trial_.reset();
    stage_ = Stage::kTrimming;
    trend_ = {};
    trials_over_ = true;
    return true;
  }

  Separation& job_;
  Stepper stepper_;
  Growth growth_;
  MisfitTrend trend_;
  Stage stage_ = Stage::kGuessedLimits;

  Squeeze squeeze_;  // the present one, or else the last
  bool squeezed_all_ = false;

  std::optional<Trial> trial_;
  bool trials_over_ = false;
};

}  // namespace

void descend_automatically(Separation& job, double first_limit) {
  Separator(job, first_limit).run();
}

}  // namespace ff
