// method="auto": start at rank 0 and descend. At a stall, search for more components; failing that,
// squeeze; failing that, what is left is noise.
#include <cmath>
#include <utility>

#include "problems/robust/growth.hpp"
#include "problems/robust/units.hpp"

namespace ff {
namespace {

// How the levels have been moving.
struct Trend {
  double level = INFINITY, mean = INFINITY, best_mean = INFINITY;
  int idle = 0;        // passes since one that gained much
  int since_best = 0;  // passes since the lowest mean level
  double fall = 0;     // of the mean level, in the last pass
  bool steady = false;

  void update(const Stepper& stepper) {
    const double ratio = stepper.level() / std::exchange(level, stepper.level());
    fall = 1 - stepper.mean_level() / std::exchange(mean, stepper.mean_level());
    idle = ratio > 0.8 && ratio < 1.25 && fall < 0.2 ? idle + 1 : 0;
    steady = std::abs(ratio - 1) < 0.01 && std::abs(fall) < 0.01;
    since_best = mean < 0.95 * best_mean ? 0 : since_best + 1;
    if (since_best == 0) best_mean = mean;
  }

  bool is_stuck() const { return since_best > 150; }
};

// Many outliers in a line, or in all, can pass for noise. Residuals are then clipped ever tighter
// for a while, which fits medians; if they were outliers, the misfit collapses.
struct Squeeze {
  static constexpr double kFirst = 3, kTightest = 1.25;  // limits, in levels

  bool of_all;  // or for the sake of a few lines
  double mean_level_before;
  double tight = kFirst;
  int calm = 0;

  // Clipping is the slower way down once the outliers stand clear.
  bool is_over(const Trend& trend) {
    calm = trend.fall < 0.03 ? calm + 1 : 0;
    return calm >= 3 || trend.mean < 0.02 * mean_level_before;
  }
};

// A spare component can latch on to a patch of outliers and fit them exactly. So an exact fit is
// tried again without its most concentrated component, and this is the fit to go back to.
struct Trial {
  Matrix left, right;
  Limits limits;
  double kept, component_size;
};

class Separator {
 public:
  explicit Separator(Separation& job)
      : job_(job),
        expects_outliers_(job.request.outlier_fraction != 0.0),
        stepper_(job),
        growth_(job, stepper_) {}

  std::optional<std::string> run() {
    // Without limits, nothing would keep the squares within the range of single precision.
    if (expects_outliers_) job_.data.roughen();
    while (job_.monitor.may_continue() && iterate()) {
    }
    if (job_.misfit() <= 30 * job_.exact_misfit()) stepper_.balance(100 * job_.exact_misfit());
    return find_laggard();
  }

 private:
  // Returns whether to go on.
  bool iterate() {
    stepper_.measure(growth_.search());
    if (!job_.step()) return false;
    trend_.update(stepper_);
    if (stepper_.level() < 1e3 * job_.data.precision * job_.size) job_.data.sharpen();
    if (!squeeze_ && is_exact()) return try_lower_rank();

    const double change = stepper_.descend(growth_.met_real_noise());
    if (!growth_.search()) stepper_.balance(growth_.was_forced() ? 0 : stepper_.noise_edge() / 2);
    const bool missed =
        trial_ && trend_.idle >= 4 && stepper_.level() > 0.02 * trial_->component_size;
    if (missed || !plan(change)) return trial_ && abandon_trial();

    const double lag = squeeze_ ? 0 : growth_.met_real_noise() ? Levels::kLag : 30;
    stepper_.set_limits(lag, squeeze_ ? squeeze_->tight : Squeeze::kFirst, squeeze_.has_value());
    return true;
  }

  // Decides what the next passes are for. Returns false if there is nothing left to try.
  bool plan(double change) {
    const bool may_search =
        !trial_ && (!squeeze_ || squeeze_->of_all) && (trend_.idle >= 1 || job_.rank() == 0);
    const bool riddled =
        job_.monitor.iterations() == 2 && job_.kept() < 0.88 * job_.observed.rows.sum();
    if (trend_.is_stuck() && !squeeze_) return false;
    if (riddled) {
      begin_squeeze(true);
    } else if (growth_.search()) {
      if (growth_.search_is_complete()) end_search();
    } else if (squeeze_ && squeeze_->tight > Squeeze::kTightest) {
      squeeze_->tight = std::max(Squeeze::kTightest, 0.75 * squeeze_->tight);
    } else if (may_search && growth_.is_worth_a_search()) {
      growth_.begin_search();
    } else if (squeeze_) {
      if (squeeze_->is_over(trend_)) end_squeeze();
    } else if (waited_ % 8 == 4 && expects_outliers_) {
      ++waited_;
      begin_squeeze(false);
    } else if (growth_.met_real_noise()) {
      return trend_.idle <= 5;
    } else if (trend_.steady && change < 1e-3) {
      return try_squeezing();
    } else if (trend_.idle == 12) {
      try_squeezing();
    }
    return true;
  }

  void end_search() {
    if (!squeeze_ && growth_.found_only_a_few_lines() && may_squeeze_laggards())
      return begin_squeeze(false);
    growth_.add_components(!squeeze_ && (squeezed_all_ || stepper_.level() < 0.05 * job_.size));
    trend_.idle = 0;
  }

  bool may_squeeze_laggards() const {
    const bool changed = squeezed_rank_ != job_.rank() || stepper_.level() < 0.3 * squeezed_level_;
    return expects_outliers_ && changed && (stepper_.rows.lags_far() || stepper_.cols.lags_far());
  }

  bool try_squeezing() {
    const std::optional<double> noise = job_.request.noise;
    const bool unexplained =
        noise ? job_.misfit() > 1.5 * *noise * job_.data.gain : stepper_.level() > 0.05 * job_.size;
    if (may_squeeze_laggards()) {
      begin_squeeze(false);
    } else if (expects_outliers_ && !squeezed_all_ && unexplained &&
               stepper_.level() > 10 * job_.exact_misfit()) {
      begin_squeeze(true);
    }
    return squeeze_.has_value();
  }

  void begin_squeeze(bool of_all) {
    squeeze_ = {of_all, trend_.mean};
    squeezed_level_ = stepper_.level();
    squeezed_rank_ = job_.rank();
    squeezed_all_ |= of_all;
    trend_.idle = 0;
    growth_.drop_search();
    if (of_all) growth_.forget_failure();
  }

  void end_squeeze() {
    squeeze_.reset();
    trend_.idle = 0;
    if (job_.request.rank) growth_.forget_failure();
  }

  // Every line must fit, or outliers that a wide limit lets in could be what is fitted exactly.
  bool is_exact() {
    const double goal = job_.exact_misfit(), worst = stepper_.worst_level();
    if (job_.misfit() <= goal && (worst <= 1e3 * goal || !expects_outliers_)) return true;
    waited_ += stepper_.level() <= goal && worst > 0.95 * std::exchange(last_worst_, worst);
    return waited_ > 30;
  }

  // Returns whether there is more to do.
  bool try_lower_rank() {
    if (trial_ && (job_.kept() < 0.97 * trial_->kept || find_laggard())) return abandon_trial();
    trial_.reset();
    if (trials_over_ || !expects_outliers_ || job_.rank() < 2) return false;
    Index worst = 0;
    if (kurtosis(job_.left).cwiseProduct(kurtosis(job_.right)).maxCoeff(&worst) < 20) return false;
    const double size =
        job_.left.col(worst).norm() * job_.right.col(worst).norm() / std::sqrt(job_.area());
    trial_ = {job_.left, job_.right, job_.limits, job_.kept(), size};
    for (Matrix* factor : {&job_.left, &job_.right}) {
      factor->col(worst) = factor->rightCols(1);
      factor->conservativeResize(Eigen::NoChange, factor->cols() - 1);
    }
    job_.limits.rows.setConstant(3 * size);
    growth_.drop_search();
    trend_ = {};
    waited_ = 0;
    return true;
  }

  bool abandon_trial() {
    job_.left = std::move(trial_->left);
    job_.right = std::move(trial_->right);
    job_.limits = std::move(trial_->limits);
    trial_.reset();
    squeeze_.reset();
    trend_ = {};
    trials_over_ = true;
    return true;
  }

  std::optional<std::string> find_laggard() const {
    const double goal = job_.exact_misfit();
    if (stepper_.level() > 10 * goal || stepper_.worst_level() < 1e4 * goal) return std::nullopt;
    const bool is_row = stepper_.rows.worst >= stepper_.cols.worst;
    return format(
        "most of the matrix fits exactly, but %s %td keeps a misfit of %.3g: too many of its "
        "entries are outliers to recover it; drop it, or ignore its estimate",
        is_row ? "row" : "column", (is_row ? stepper_.rows : stepper_.cols).worst_line,
        stepper_.worst_level() / job_.size);
  }

  Separation& job_;
  const bool expects_outliers_;
  Stepper stepper_;
  Growth growth_;
  Trend trend_;

  int waited_ = 0;  // passes in which most lines were exact, and the worst did not improve
  double last_worst_ = INFINITY;

  std::optional<Squeeze> squeeze_;
  double squeezed_level_ = 0;
  Index squeezed_rank_ = -1;
  bool squeezed_all_ = false;

  std::optional<Trial> trial_;
  bool trials_over_ = false;
};

}  // namespace

std::optional<std::string> separate_automatically(Separation& job, FeatureAxis features) {
  const MatrixRequest& request = job.request;
  // A declared noise is the same everywhere, and without outliers this is plain PCA.
  if (request.noise.value_or(0) == 0 && request.outlier_fraction != 0.0)
    even_out_entries(job, features);
  if (request.start == Start::kGiven) {
    job.left = request.init.left_as<double>() * std::sqrt(job.data.gain);
    job.right = request.init.right_as<double>() * std::sqrt(job.data.gain);
    if (job.data.has_line_gains()) {
      job.left = job.data.row_gain.asDiagonal() * job.left;
      job.right = job.data.col_gain.asDiagonal() * job.right;
    }
  }
  std::optional<std::string> doubt = Separator(job).run();
  for (int round = 0; round < 4 && !job.monitor.halted() && even_out_noise(job); ++round)
    doubt = Separator(job).run();
  return doubt;
}

}  // namespace ff
