// method="auto": scaled gradient steps on the kept residuals, with a limit for each row and column
// that follows its own misfit. It starts at rank 0, and looks for more components when it stalls.
#include <cmath>
#include <utility>

#include "lowrank/robust_search.hpp"

namespace ff {
namespace {

using Math = Algebra<double>;

// Limits in geometric means of the misfit, which is 0.53 standard deviations of normal noise.
// Unlike a median, that can be summed in the same pass, and unlike a mean it barely feels the
// outliers.
constexpr double kLimit = 7, kTightLimit = 3, kTightestLimit = 1.25;
constexpr double kLag = 3;  // in usual levels
constexpr int kSearchRounds = 4;
constexpr Index kMaxFoundRank = 200;

// One side's misfit levels, and the weights that keep its worst lines from spoiling the other side.
struct Levels {
  Vector of_line, weights;
  double usual = 1, worst = 1;
  Index worst_line = 0;

  void update(const Matrix& sums, const Vector& observed) {
    const auto logs = Separation::tally(sums, kLogSum);
    of_line.resize(observed.size());
    parallel_ranges(observed.size(), kVectorGrain / 8, [&](Range r) {
      const auto count = observed.segment(r.begin, r.size()).array();
      of_line.segment(r.begin, r.size()) = (count > 0).select(
          (logs.segment(r.begin, r.size()).array() / count * std::log(2)).exp(), 0);
    });
    std::vector<double> sample;
    for (Index line = 0, step = observed.size() / 512 | 1; line < observed.size(); line += step) {
      if (observed[line] > 0) sample.push_back(of_line[line]);
    }
    worst = of_line.maxCoeff(&worst_line);
    usual = sample.empty() ? worst : quantile(sample, 0.5);
    weights = (kLag * usual / of_line.array().max(kLag * usual)).square();
  }

  // Lines over `lag` times the usual level get the `tight` factor.
  Vector limits(double floor, double lag, double tight) const {
    return (of_line.array() > lag * usual)
        .select(tight * of_line, kLimit * of_line)
        .cwiseMax(floor);
  }

  double mean() const { return of_line.mean(); }
};

class Separator {
 public:
  Separator(Separation& job, const Vector* right_limits)
      : job_(job),
        request_(job.request),
        frozen_(right_limits),
        most_(request_.rank.value_or(std::min(
            kMaxFoundRank, std::max<Index>(1, std::min(job.data.rows, job.data.cols) / 2)))) {}

  std::optional<std::string> run() {
    begin();
    for (bool done = false; !done && job_.monitor.may_continue();) {
      pass();
      const double before = level_, spread_before = spread_;
      take_levels();
      if (!job_.step()) break;
      if (level_ < 1e3 * job_.data.precision * job_.size) job_.data.sharpen();
      if (squeeze_ == Squeeze::kNone && is_exact()) {
        if (try_lower_rank()) continue;
        break;
      }
      const double change = descend();
      idle_ = level_ > 0.8 * before && level_ < 1.25 * before && spread_ > 0.8 * spread_before
                  ? idle_ + 1
                  : 0;
      const bool steady =
          std::abs(level_ / before - 1) < 0.01 && std::abs(spread_ / spread_before - 1) < 0.01;
      const bool settled =
          steady && change < 1e-3 * square(2 * level_) * std::max(1.0, job_.unknowns());
      if (spread_ < 0.95 * best_spread_)
        best_spread_ = spread_, best_at_ = job_.monitor.iterations();
      const bool stuck = job_.monitor.iterations() > best_at_ + kMaxIdle;
      if (trial_ && (stuck || (idle_ >= 4 && level_ > 0.02 * trial_->size)) && abandon_trial())
        continue;
      if (stuck && squeeze_ == Squeeze::kNone) {
        done = true;
      } else if (job_.monitor.iterations() == 2 && job_.kept() < 0.88 * job_.observed.rows.sum() &&
                 !frozen_) {
        search_.reset();
        squeeze(Squeeze::kAll);
      } else if (search_) {
        if (search_->rounds() == kSearchRounds) add_components();
      } else if (squeeze_ != Squeeze::kNone && tight_ > kTightestLimit) {
        tight_ = std::max(kTightestLimit, 0.75 * tight_);
      } else if (may_grow() && squeeze_ != Squeeze::kLaggards && (idle_ >= 1 || job_.rank() == 0)) {
        search_.emplace(
            job_,
            std::min(request_.rank ? std::min<Index>(most_ - job_.rank() + 2, 24) : width_,
                     smaller_side() - job_.rank()),
            job_.random.fork());
      } else if (squeeze_ != Squeeze::kNone) {
        // Clipping is the slower way down once the outliers stand clear.
        const bool collapsed = spread_ < 0.02 * squeezed_spread_;
        calm_ = spread_ > 0.97 * spread_before ? calm_ + 1 : 0;
        if (collapsed || calm_ >= 3) squeeze(Squeeze::kNone);
      } else if (waited_ % 8 == 4 && request_.outlier_fraction != 0.0) {
        ++waited_;
        squeeze(Squeeze::kLaggards);
      } else if (settled || (real_noise_ && idle_ > 5)) {
        done = !try_squeezing();
        if (done && trial_) {
          done = !abandon_trial();
          continue;
        }
      }
      set_limits();
    }
    if (!frozen_ && job_.misfit() <= 30 * job_.exact_misfit()) balance(100 * job_.exact_misfit());
    return laggard();
  }

 private:
  static constexpr int kMaxIdle = 150;

  // Many outliers in a line, or in all, can pass for noise. Residuals are then clipped ever
  // tighter for a while, which fits medians; if they were outliers, the misfit collapses.
  enum class Squeeze { kNone, kLaggards, kAll };

  void squeeze(Squeeze which) {
    squeeze_ = which;
    tight_ = kTightLimit;
    idle_ = 0;
    calm_ = 0;
    squeezed_spread_ = spread_;
    if (which != Squeeze::kNone) squeezed_level_ = level_, squeezed_rank_ = job_.rank();
    if (which == Squeeze::kAll) squeezed_all_ = true;
    if (which == Squeeze::kAll || (squeezed_all_ && request_.rank)) fruitless_level_ = INFINITY;
  }

  bool may_squeeze_laggards() const {
    const bool lagging =
        rows_.worst > 2 * kLag * rows_.usual || (!frozen_ && cols_.worst > 2 * kLag * cols_.usual);
    return lagging && (squeezed_rank_ != job_.rank() || level_ < 0.3 * squeezed_level_);
  }

  bool try_squeezing() {
    if (request_.outlier_fraction == 0.0 || real_noise_) return false;
    const bool unexplained = request_.noise ? job_.misfit() > 1.5 * *request_.noise * job_.data.gain
                                            : level_ > 0.05 * job_.size;
    if (may_squeeze_laggards())
      squeeze(Squeeze::kLaggards);
    else if (!squeezed_all_ && unexplained && level_ > 10 * job_.exact_misfit())
      squeeze(Squeeze::kAll);
    return squeeze_ != Squeeze::kNone;
  }

  Index smaller_side() const { return std::min(job_.data.rows, job_.data.cols); }

  void begin() {
    job_.limits = {Vector::Constant(job_.data.rows, 10), Vector::Zero(job_.data.cols)};
    if (request_.start == Start::kGiven) {
      job_.left = request_.init.left_as<double>() * std::sqrt(job_.data.gain);
      job_.right = request_.init.right_as<double>() * std::sqrt(job_.data.gain);
      if (!frozen_) balance(0);
    }
    rows_.weights = Vector::Ones(job_.data.rows);
    cols_.weights = Vector::Ones(job_.data.cols);
  }

  void pass() {
    const auto multipliers = [&](const Matrix& factor, const Vector& weights,
                                 const Matrix& probes) {
      Matrix all(factor.rows(), factor.cols() + probes.cols());
      all.leftCols(factor.cols()) = weights.asDiagonal() * factor;
      if (probes.cols()) all.rightCols(probes.cols()) = probes;
      return all;
    };
    weighted_left_ = frozen_ ? Matrix(job_.data.rows, 0)
                             : multipliers(job_.left, rows_.weights,
                                           search_ ? search_->left_probes() : Matrix());
    weighted_right_ =
        multipliers(job_.right, cols_.weights, search_ ? search_->right_probes() : Matrix());
    job_.pass({weighted_left_, weighted_right_});
    if (search_) search_->absorb(job_);
  }

  void take_levels() {
    rows_.update(job_.trimmed.rows, job_.observed.rows);
    if (!frozen_) cols_.update(job_.trimmed.cols, job_.observed.cols);
    level_ = rows_.usual;
    spread_ = rows_.mean() + (frozen_ ? 0 : cols_.mean());
    const double fitted =
        Math::inner(job_.left, job_.left).cwiseProduct(Math::inner(job_.right, job_.right)).sum() /
        job_.data.rows / job_.data.cols;
    job_.size = std::max(std::sqrt(fitted + square(job_.misfit())), job_.rank() ? 1e-30 : 1.0);
  }

  void set_limits() {
    if (request_.outlier_fraction == 0.0) return void(job_.limits.rows.setConstant(1e30));
    const double floor =
        std::max(3.7 * request_.noise.value_or(0) * job_.data.gain, 3 * job_.exact_misfit());
    const double lag = squeeze_ != Squeeze::kNone ? 0 : real_noise_ ? kLag : 30;
    job_.limits.clip = squeeze_ != Squeeze::kNone;
    job_.limits.rows = rows_.limits(floor, lag, tight_);
    job_.limits.cols =
        frozen_ ? Vector(*frozen_ * job_.data.gain / 1.3) : cols_.limits(floor, lag, tight_);
  }

  // The limits must have come down too, or outliers that they let in could be what is fitted
  // exactly.
  bool is_exact() {
    const double goal = job_.exact_misfit();
    const double worst = std::max(rows_.worst, frozen_ ? 0 : cols_.worst);
    if (job_.misfit() <= goal && worst <= 1e3 * goal) return true;
    if (job_.misfit() <= goal && request_.outlier_fraction == 0.0) return true;
    waited_ += level_ <= goal && worst > 0.95 * std::exchange(last_worst_, worst);
    return waited_ > 30;
  }

  // Returns the squared change of the estimate, on the kept entries.
  double descend() {
    const Index rank = job_.rank();
    if (rank == 0) return 0;
    // Best for a Marchenko-Pastur spectrum, and stable however few the entries.
    const double step = frozen_ ? 1 / (1 + rank * job_.data.rows / std::max(1.0, job_.kept()))
                                : 1 / (1 + job_.unknowns() / std::max(1.0, job_.kept()));
    const auto direction = [&](const Matrix& sums, const Vector& observed,
                               const Matrix& inverse_gram, double length) -> Matrix {
      // A clipped entry pulls about half as hard as it would in reweighted least squares.
      const Eigen::ArrayXd kept = job_.limits.clip
                                      ? Vector(0.5 * (Separation::tally(sums, kKept) + observed))
                                      : Vector(Separation::tally(sums, kKept));
      return (step * length / kept.max(std::min<double>(3 * rank, length))).matrix().asDiagonal() *
             Math::times(sums.leftCols(rank), inverse_gram);
    };
    const Matrix right_inverse =
        Math::hermitian_power(Math::inner(weighted_right_.leftCols(rank), job_.right), -1);
    const Matrix left_step =
        direction(job_.trimmed.rows, job_.observed.rows, right_inverse, job_.data.cols);
    const auto squared_change = [&](const Matrix& move, const Matrix& other, const Levels& side) {
      return Math::inner(move, side.weights.asDiagonal() * move)
                 .cwiseProduct(Math::inner(other, other))
                 .sum() *
             job_.kept() / job_.data.rows / job_.data.cols;
    };
    double change = squared_change(left_step, job_.right, rows_);
    if (!frozen_) {
      Matrix right_step = direction(
          job_.trimmed.cols, job_.observed.cols,
          Math::hermitian_power(Math::inner(weighted_left_.leftCols(rank), job_.left), -1),
          job_.data.rows);
      // The left step has already moved the estimate within the right factor's span.
      Math::add_product(
          right_step, -1, job_.right,
          Math::times(right_inverse, Math::inner(weighted_right_.leftCols(rank), right_step)));
      if (real_noise_) shrink_busy_columns(right_step);
      change += squared_change(right_step, job_.left, cols_);
      job_.right += right_step;
    }
    job_.left += left_step;
    if (!frozen_ && !search_) balance(forced_ ? 0 : 0.5 * noise_edge());
    return change;
  }

  // A column that fits far worse than most, such as a pixel where people linger, cannot measure its
  // part in a faint component: least squares would fill that with the outliers. This is a ridge.
  void shrink_busy_columns(Matrix& step) const {
    const Vector doubt =
        (1 / cols_.weights.array() - 1) * (2 * cols_.of_line.array()).square() * job_.data.cols;
    for (Index k = 1; k < job_.rank(); ++k) {
      const Eigen::ArrayXd ridge =
          doubt / (job_.left.col(k).squaredNorm() * job_.right.col(k).squaredNorm());
      step.col(k) = (step.col(k).array() - ridge * job_.right.col(k).array()) / (1 + ridge);
    }
  }

  // The root mean square of the largest component that the present misfit could make by chance.
  double noise_edge() const {
    return 2 * level_ * (std::sqrt(job_.data.rows) + std::sqrt(job_.data.cols)) /
           std::sqrt(std::max(1.0, job_.kept()));
  }

  // Orthogonal factors of equal norms, less the components whose root mean square is below `floor`.
  void balance(double floor) {
    if (job_.rank() == 0) return;
    const Matrix left_root = Math::hermitian_power(Math::inner(job_.left, job_.left), 0.5);
    const Matrix right_root = Math::hermitian_power(Math::inner(job_.right, job_.right), 0.5);
    const auto svd = Math::svd(Math::times(left_root, right_root));
    const Index kept =
        (svd.values.array() > std::max(floor * std::sqrt(double(job_.data.rows) * job_.data.cols),
                                       1e-13 * svd.values[0] + 1e-60))
            .count();
    const Vector scale = svd.values.head(kept).cwiseSqrt().cwiseInverse();
    job_.left = Math::times(job_.left,
                            Math::times(right_root, svd.right.leftCols(kept)) * scale.asDiagonal());
    job_.right = Math::times(job_.right,
                             Math::times(left_root, svd.left.leftCols(kept)) * scale.asDiagonal());
  }

  // A spare component can latch on to a patch of outliers and fit them exactly. So an exact fit is
  // tried again without its most concentrated component, which stays out if nothing is lost.
  bool try_lower_rank() {
    if (trial_ && (job_.kept() < 0.97 * trial_->kept || laggard())) return abandon_trial();
    trial_.reset();
    if (frozen_ || trials_over_ || request_.outlier_fraction == 0.0 || job_.rank() < 2)
      return false;
    Index worst = 0;
    if (kurtosis(job_.left).cwiseProduct(kurtosis(job_.right)).maxCoeff(&worst) < 20) return false;
    const double size = job_.left.col(worst).norm() * job_.right.col(worst).norm() /
                        std::sqrt(double(job_.data.rows) * job_.data.cols);
    trial_ = {job_.left, job_.right, job_.limits, job_.kept(), size};
    job_.limits.rows.setConstant(3 * size);
    best_spread_ = INFINITY;
    for (Matrix* factor : {&job_.left, &job_.right}) {
      factor->col(worst) = factor->rightCols(1);
      factor->conservativeResize(Eigen::NoChange, factor->cols() - 1);
    }
    balance(0);
    search_.reset();
    idle_ = waited_ = 0;
    return true;
  }

  bool abandon_trial() {
    job_.left = std::move(trial_->left);
    job_.right = std::move(trial_->right);
    job_.limits = std::move(trial_->limits);
    trial_.reset();
    best_spread_ = INFINITY;
    squeeze(Squeeze::kNone);
    return trials_over_ = true;
  }

  bool may_grow() const {
    const bool at_declared_noise =
        job_.misfit() < 1.05 * request_.noise.value_or(0) * job_.data.gain && !request_.rank;
    return !frozen_ && !trial_ && job_.rank() < most_ && level_ < 0.7 * fruitless_level_ &&
           searches_ < 60 && !at_declared_noise && level_ > job_.exact_misfit();
  }

  // Real noise, as in video, is correlated: it holds ever fainter components without end, and
  // following them would in time absorb the outliers too. A matrix of low rank instead has a few
  // strong ones left, or many equal ones.
  bool is_endless_tail(const ComponentSearch::Candidates& found) {
    if (request_.rank || request_.noise == 0.0 || job_.rank() == 0 || found.share.size() < 4)
      return false;
    const bool fading =
        found.share[0] < 0.15 && found.strength[3] > 1.15 && found.share[3] < 0.8 * found.share[0];
    tails_ = fading && job_.misfit() < 0.1 * job_.size ? tails_ + 1 : 0;
    return fading && (job_.misfit() > 2.4 * level_ || tails_ >= 3);
  }

  void add_components() {
    const ComponentSearch::Candidates& found = search_->candidates();
    const Index room = std::min(most_ - job_.rank(), found.strength.size());
    // What stands out in a few lines may be their outliers, not yet told from noise.
    if (found.strength[0] > 1.15 && found.concentration[0] > 6 &&
        request_.outlier_fraction != 0.0 && squeeze_ == Squeeze::kNone && may_squeeze_laggards()) {
      search_.reset();
      return squeeze(Squeeze::kLaggards);
    }
    // Trimming distorts a strong component into weaker false ones, so take only the comparable.
    std::vector<Index> chosen;
    real_noise_ = is_endless_tail(found);
    for (Index k = 0, usable = real_noise_ ? 0 : room; k < usable; ++k) {
      const bool clear = found.strength[k] > std::max(1.15, 0.45 * found.strength[0]);
      // A faint component on a few rows or columns is a lingering outlier, such as a person
      // standing.
      const bool spread = found.concentration[k] < 9 || found.share[k] > 0.25;
      if (clear && (spread || request_.rank) && found.patchiness[k] < 6) chosen.push_back(k);
    }
    // What was asked for, or the first of a matrix too small for any to stand out.
    const bool last_chance = squeezed_all_ || level_ < 0.05 * job_.size || smaller_side() < 20;
    const Index owed = request_.rank ? (last_chance && squeeze_ == Squeeze::kNone ? room : 0)
                                     : job_.rank() == 0 && smaller_side() < 20;
    forced_ |= chosen.empty() && owed > 0;
    for (Index k = 0, none = chosen.empty(); none && k < owed; ++k) chosen.push_back(k);
    const Index count = std::ssize(chosen), rank = job_.rank();
    job_.left.conservativeResize(Eigen::NoChange, rank + count);
    job_.right.conservativeResize(Eigen::NoChange, rank + count);
    job_.left.rightCols(count) = found.left(Eigen::placeholders::all, chosen);
    job_.right.rightCols(count) = found.right(Eigen::placeholders::all, chosen);
    for (Index k = rank; k < rank + count; ++k) {
      const double ratio =
          std::sqrt((job_.left.col(k).norm() + 1e-150) / (job_.right.col(k).norm() + 1e-150));
      job_.left.col(k) /= ratio;
      job_.right.col(k) *= ratio;
    }
    balance(0);
    if (count == width_) width_ = std::min<Index>(2 * width_, 16);
    if (job_.rank() <= rank_at_last_search_ || count == 0) fruitless_level_ = level_;
    rank_at_last_search_ = job_.rank();
    search_.reset();
    ++searches_;
    idle_ = 0;
  }

  std::optional<std::string> laggard() const {
    if (level_ > 10 * job_.exact_misfit()) return std::nullopt;
    const bool is_row = frozen_ || rows_.worst >= cols_.worst;
    const Levels& side = is_row ? rows_ : cols_;
    if (side.worst < 1e4 * job_.exact_misfit()) return std::nullopt;
    return format(
        "most of the matrix fits exactly, but %s %td keeps a misfit of %.3g: too many of its "
        "entries are outliers to recover it; drop it, or ignore its estimate",
        is_row ? "row" : "column", side.worst_line, side.worst / job_.size);
  }

  Separation& job_;
  const MatrixRequest& request_;
  const Vector* frozen_;
  const Index most_;
  Levels rows_, cols_;
  Matrix weighted_left_, weighted_right_;
  std::optional<ComponentSearch> search_;
  double level_ = INFINITY, spread_ = INFINITY;  // the usual level, and the mean ones
  double last_worst_ = INFINITY, best_spread_ = INFINITY;
  Index best_at_ = 0;
  int idle_ = 0, waited_ = 0;  // passes without progress, and with most lines exact

  double fruitless_level_ = INFINITY;
  Index width_ = 4, rank_at_last_search_ = -1;
  int searches_ = 0, tails_ = 0;
  bool real_noise_ = false, forced_ = false;

  struct Trial {
    Matrix left, right;
    Limits limits;
    double kept, size;  // the second of the component left out
  };
  std::optional<Trial> trial_;  // the fit to go back to
  bool trials_over_ = false;

  Squeeze squeeze_ = Squeeze::kNone;
  double tight_ = kTightLimit, squeezed_level_ = 0, squeezed_spread_ = 0;
  Index squeezed_rank_ = -1, calm_ = 0;
  bool squeezed_all_ = false;
};

}  // namespace

std::optional<std::string> separate_automatically(Separation& job, const Vector* right_limits) {
  return Separator(job, right_limits).run();
}

}  // namespace ff
