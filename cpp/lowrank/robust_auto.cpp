// method="auto": scaled gradient steps on the kept residuals, with a limit for each row and column
// that follows its own misfit. It starts at rank 0, and looks for more components when it stalls.
#include <cmath>

#include "lowrank/robust_search.hpp"

namespace ff {
namespace {

using Math = Algebra<double>;

// Limits in geometric means of the misfit, which is 0.53 standard deviations of normal noise.
// Unlike a median, that can be summed in the same pass, and unlike a mean it barely feels the
// outliers.
constexpr double kLimit = 7, kTightLimit = 3;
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
    weights = (5 * usual / of_line.array().max(5 * usual)).square();
  }

  // A line that lags far behind is stuck among its outliers, and a tighter limit can free it.
  Vector limits(double floor, double factor) const {
    return (of_line.array() > 30 * usual)
        .select(std::min(factor, kTightLimit) * of_line, factor * of_line)
        .cwiseMax(floor);
  }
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
      const double before = level_;
      take_levels();
      if (!job_.step()) break;
      if (level_ < 1e3 * job_.data.precision * job_.size) job_.data.sharpen();
      if (is_exact()) break;
      const double change = descend();
      idle_ = level_ > 0.8 * before && level_ < 1.25 * before ? idle_ + 1 : 0;
      const bool settled =
          change < 0.02 * square(job_.misfit()) * std::max(1.0, job_.unknowns()) * kPatience &&
          std::abs(level_ / before - 1) < 0.01;
      if (search_) {
        if (search_->rounds() == kSearchRounds) add_components();
      } else if (may_grow() && (idle_ >= 1 || job_.rank() == 0)) {
        search_.emplace(
            job_,
            std::min({request_.rank ? std::min<Index>(most_ - job_.rank() + 2, 24) : width_,
                      smaller_side() - job_.rank()}),
            job_.random.fork());
      } else {
        done = (settled || idle_ > kMaxIdle) && !try_tighter_limits();
      }
      set_limits();
    }
    if (!frozen_ && job_.misfit() <= 30 * job_.exact_misfit()) balance(100 * job_.exact_misfit());
    return laggard();
  }

 private:
  static constexpr double kPatience = 0.05;
  static constexpr int kMaxIdle = 150;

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
    const double fitted =
        Math::inner(job_.left, job_.left).cwiseProduct(Math::inner(job_.right, job_.right)).sum() /
        job_.data.rows / job_.data.cols;
    job_.size = std::max(std::sqrt(fitted + square(job_.misfit())), job_.rank() ? 1e-30 : 1.0);
  }

  void set_limits() {
    if (request_.outlier_fraction == 0.0) return void(job_.limits.rows.setConstant(1e30));
    const double floor =
        std::max(3.7 * request_.noise.value_or(0) * job_.data.gain, 3 * job_.exact_misfit());
    job_.limits.rows = rows_.limits(floor, factor_);
    job_.limits.cols =
        frozen_ ? Vector(*frozen_ * job_.data.gain / 1.3) : cols_.limits(floor, factor_);
  }

  // The limits must have come down too, or outliers that they let in could be what is fitted
  // exactly.
  bool is_exact() {
    const double goal = job_.exact_misfit();
    if (job_.misfit() <= goal && std::max(rows_.worst, frozen_ ? 0 : cols_.worst) <= 1e3 * goal)
      return true;
    if (job_.misfit() <= goal && request_.outlier_fraction == 0.0) return true;
    waited_ += level_ <= goal;
    return waited_ > 40;
  }

  // Returns the squared change of the estimate, on the kept entries.
  double descend() {
    const Index rank = job_.rank();
    if (rank == 0) return 0;
    // Best for a Marchenko-Pastur spectrum, and stable however few the entries.
    const double step = frozen_ ? 1 / (1 + rank * job_.data.rows / std::max(1.0, job_.kept()))
                                : 1 / (1 + job_.unknowns() / std::max(1.0, job_.kept()));
    const auto direction = [&](const Matrix& sums, const Matrix& inverse_gram,
                               double length) -> Matrix {
      const auto kept = Separation::tally(sums, kKept).array();
      return (step * length / kept.max(std::min<double>(3 * rank, length))).matrix().asDiagonal() *
             Math::times(sums.leftCols(rank), inverse_gram);
    };
    const Matrix right_inverse =
        Math::hermitian_power(Math::inner(weighted_right_.leftCols(rank), job_.right), -1);
    const Matrix left_step = direction(job_.trimmed.rows, right_inverse, job_.data.cols);
    double change = left_step.cwiseProduct(job_.trimmed.rows.leftCols(rank)).sum();
    if (!frozen_) {
      Matrix right_step = direction(
          job_.trimmed.cols,
          Math::hermitian_power(Math::inner(weighted_left_.leftCols(rank), job_.left), -1),
          job_.data.rows);
      // The left step has already moved the estimate within the right factor's span.
      Math::add_product(
          right_step, -1, job_.right,
          Math::times(right_inverse, Math::inner(weighted_right_.leftCols(rank), right_step)));
      change += right_step.cwiseProduct(job_.trimmed.cols.leftCols(rank)).sum();
      job_.right += right_step;
    }
    job_.left += left_step;
    if (!frozen_ && !search_) balance(request_.rank ? 0 : 0.5 * noise_edge());
    return std::abs(change);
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

  bool may_grow() const {
    const bool at_declared_noise =
        job_.misfit() < 1.05 * request_.noise.value_or(0) * job_.data.gain && !request_.rank;
    return !frozen_ && job_.rank() < most_ && level_ < 0.7 * fruitless_level_ && searches_ < 60 &&
           !at_declared_noise && level_ > job_.exact_misfit();
  }

  void add_components() {
    const ComponentSearch::Candidates& found = search_->candidates();
    const Index room = std::min(most_ - job_.rank(), found.strength.size());
    // Trimming distorts a strong component into weaker false ones, so take only the comparable.
    std::vector<Index> chosen;
    for (Index k = 0; k < room; ++k) {
      const bool clear = found.strength[k] > std::max(1.15, 0.45 * found.strength[0]);
      // A faint component on a few rows or columns is a lingering outlier, such as a person
      // standing.
      const bool spread = found.concentration[k] < 9 || found.share[k] > 0.25;
      if (clear && (spread || request_.rank)) chosen.push_back(k);
    }
    // What was asked for, or the first of a matrix too small for any to stand out.
    const Index owed = request_.rank ? room : job_.rank() == 0 && smaller_side() < 20;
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

  // Many moderate outliers can pass for noise. If they are not noise, tighter limits make the
  // misfit collapse; if it does not, the usual limits return.
  bool try_tighter_limits() {
    idle_ = 0;
    if (factor_ == kTightLimit) {
      factor_ = kLimit;
      return true;
    }
    const bool long_tailed = job_.misfit() > 2.2 * level_ && level_ > 0.05 * job_.size;
    if (tried_tighter_ || !(request_.noise == 0.0 || long_tailed)) return false;
    tried_tighter_ = true;
    factor_ = kTightLimit;
    return true;
  }

  std::optional<std::string> laggard() const {
    if (waited_ <= 40) return std::nullopt;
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
  double level_ = INFINITY, fruitless_level_ = INFINITY, factor_ = kLimit;
  Index width_ = 4, rank_at_last_search_ = -1;
  int idle_ = 0, waited_ = 0, searches_ = 0;
  bool tried_tighter_ = false;
};

}  // namespace

std::optional<std::string> separate_automatically(Separation& job, const Vector* right_limits) {
  return Separator(job, right_limits).run();
}

}  // namespace ff
