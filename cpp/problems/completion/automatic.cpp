// method="auto": grow the rank while new components survive, and choose the offsets and the noise.
#include <cmath>
#include <utility>

#include "problems/completion/completion.hpp"

namespace ff {
namespace {

constexpr Index kFirstRank = 8;
constexpr Index kMaxFoundRank = 200;
// The rank grows by half, and by at least this, at most so many times: enough for kMaxFoundRank.
constexpr Index kLeastGrowth = 4;
constexpr int kMostGrowths = 24;
// New components get this many sweeps of plain least squares.
constexpr int kFreeSweeps = 3;
// Once a component has died, more are tried only if the noise has since changed by this share.
constexpr double kNoiseChange = 0.3;
// The last digit of an exact fit is left for after the choice of offsets, which needs a sweep
// anyway. This is its factor in the squared error.
constexpr double kLastDigit = 100;
// Each halves what is left to learn of the log weights.
constexpr int kReweighings = 8;
constexpr int kBulkReweighings = 3;
// At this oversampling the factors can fit any data.
constexpr double kInterpolating = 1;
// Steps, about as many as a start by annealing takes.
constexpr Index kPatience = 150;
// A patch has factors of this kurtosis, and the entries see this many times more of it than of an
// even component; calibrated on exact matrices of condition 1000. With more noise, shrinkage makes
// true components look so. Some do anyway, hence the limit.
constexpr double kConcentrated = 10;
constexpr double kSeenMargin = 2;
constexpr double kPatchNoise = 1e-3;
constexpr int kMostPatchDrops = 4;
// A warm start of this share of the features is taken to come from a table's covariance.
constexpr double kTableRank = 0.8;

// Of the entries that a record has left, each new component needs so many.
constexpr double kEntriesForANew = 3;
// A component under this share of the noise adds a hundredth to the misfit.
constexpr double kIdleShare = 0.02;

class Fitter {
 public:
  explicit Fitter(Completion& job)
      : job_(job),
        request_(job.request),
        coverage_(job.coverage),
        most_(request_.rank.value_or(std::min<Index>(coverage_.features(), kMaxFoundRank))) {}

  void run() {
    if (request_.start != Start::kGiven) {
      add_components(request_.rank ? most_ : affordable(kFirstRank));
    } else if (request_.init.rank < kTableRank * coverage_.features() || !try_table()) {
      resume();
    }
    may_restart_ = request_.start != Start::kGiven;
    fit_and_grow(kLastDigit);
    drop_idle_offsets();
    if (is_open() && model().squared_error <= kLastDigit * job_.exact_error()) fit_and_grow();
    if (is_open() && table_is_worth_a_try(job_) && try_table()) fit_and_grow();
    if (std::exchange(may_restart_, false) && is_running()) restart();
    // Only now: a missing component looks like uneven noise, and weights would hide it.
    const bool is_noise_learnt = request_.noise || job_.weighs_rows;
    if (is_open() && !is_noise_learnt && !model().is_near_rounding() &&
        model().has_uneven_noise()) {
      job_.weighs_rows = true;
      settle(job_, {.reweighings = job_.is_bulk() ? kBulkReweighings : kReweighings,
                    .is_far_enough = [&] { return is_time_to_grow(); }});
      fit_and_grow();
    }
  }

  void refit() {
    has_tried_table_ = true;
    job_.noise_at_last_loss = 0;
    fit_and_grow();
  }

 private:
  Variational& model() { return *job_.model; }
  Index rank() { return model().layout.rank; }
  bool is_running() { return !job_.is_table && !job_.monitor.halted(); }
  bool is_open() { return is_running() && !job_.is_exact(); }

  // Returns whether the model has been replaced.
  bool try_table() {
    if (std::exchange(has_tried_table_, true) || !job_.monitor.may_continue()) return false;
    return complete_as_table(job_, TableChoice::kUnlessLowRank);
  }

  void restart() {
    const bool has_improved = search_starts(job_);
    if (has_improved) job_.noise_at_last_loss = 0;
    if (is_open() && (has_improved ? may_grow() : was_cut_short_)) fit_and_grow();
    if (has_improved) drop_idle_offsets();
  }

  void resume() {
    Factors start = job_.units.from_user(request_.init);
    if (!model().rows.uses_offset && (start.row_offset.any() || !model().cols.uses_offset)) {
      const Index given = start.rank;
      start = absorb_offsets(start);
      start.balance(std::min(most_, given + 2));
    } else {
      start.balance(most_);
    }
    model().adopt(start);
    model().squared_error = model().exact_squared_error();
    model().noise = std::max(model().squared_error / job_.samples.size(), job_.least_noise());
    model().prune(1e-6 * model().noise + kVanished);
    // An earlier fit has already looked for more components; only another misfit reopens that.
    job_.noise_at_last_loss =
        square(request_.init_noise / job_.units.common) / model().layout.parts;
    is_resumed_ = true;
  }

  // Of `wanted` more components. Spare ones die slowly if they use up a record's few entries. In a
  // band they need never die, as they can make up for a twist in the others.
  Index affordable(Index wanted) {
    if (!job_.mixes_quickly()) wanted = std::max<Index>(1, rank() / 2);
    if (coverage_.shows_covariance(rank() + wanted)) {
      const Index room = (coverage_.entries_in_a_record() - rank()) / kEntriesForANew;
      wanted = std::min(wanted, std::max<Index>(2, room));
    }
    return std::min(wanted, most_ - rank());
  }

  // From random directions, the other side's uncertainty would shrink new components away before
  // they found anything. So they first get a few sweeps without it.
  void add_components(Index count) {
    Variational& m = model();
    m.grow(count, m.noise, job_.random);
    job_.noise_at_last_loss = 0;
    for (int sweep = 0; sweep < kFreeSweeps && job_.monitor.may_continue(); ++sweep) {
      job_.monitor.count_passes(m.sweep(Spread::kNone, 1, job_.allows_single(false)));
      job_.report_step();
      // What made the columns' noise look uneven was the components that were missing.
      if (!job_.weighs_rows && m.likely_noise() < 0.5 * m.noise) m.cols.weights.setOnes();
      m.noise = std::clamp(m.likely_noise(), std::min(job_.least_noise(), m.noise), m.noise);
    }
  }

  bool may_grow() {
    if (rank() >= most_ || growths_ >= kMostGrowths || rank() == nearly_exact_rank_) return false;
    if (model().noise <= job_.least_noise() || coverage_.oversampling(rank()) < kInterpolating)
      return false;
    if (job_.has_faded()) return false;
    if (job_.noise_at_last_loss == 0) return true;
    const double ratio = model().noise / job_.noise_at_last_loss;
    return ratio < 1 - kNoiseChange || (is_resumed_ && ratio > 1 + kNoiseChange);
  }

  // A component that is no stronger than chance may yet die, and show that more are useless.
  bool is_time_to_grow() {
    const bool can_tell = coverage_.is_ample(rank()) || coverage_.shows_covariance(rank());
    return may_grow() && !(can_tell && model().weakest < job_.chance()) && job_.mixes_quickly();
  }

  // With scarce entries, another start is quicker than a slow fall.
  bool is_time_to_restart(Index steps) {
    was_cut_short_ = may_restart_ && steps >= kPatience && !coverage_.is_ample(rank());
    return was_cut_short_;
  }

  // Spare components need not die in a band, so there the free energy has to show their worth.
  bool has_growth_paid() {
    const double earlier = std::exchange(energy_before_growth_, model().free_energy);
    return model().free_energy < earlier;
  }

  // A spare component can settle on just the observed entries of a line, and there make up for any
  // error in the line's other factors. Such a patch is too strong to be pruned, and more would
  // follow. Returns whether any were dropped.
  bool drop_patches() {
    if (request_.rank || patch_drops_ >= kMostPatchDrops || !is_running()) return false;
    if (rank() == 0 || model().noise > kPatchNoise || !job_.mixes_quickly()) return false;
    Factors factors = model().estimate();
    centre_factors(factors);
    const Vector values = factors.balance(factors.rank);
    const auto columns = [&](Vector& factor) {
      return factor.reshaped(factor.size() / rank(), rank());
    };
    const Vector concentration =
        kurtosis(columns(factors.left)).cwiseMin(kurtosis(columns(factors.right)));
    const double share = job_.samples.rows.entries() / coverage_.records() / coverage_.features();
    const double least_seen = kSeenMargin * share;
    const Index before = rank();
    std::vector<Index> kept;
    for (Index k = 0; k < before; ++k) {
      const bool is_patch = concentration[k] > kConcentrated &&
                            observed_energy(factors, k) > least_seen * square(values[k]);
      if (!is_patch) kept.push_back(k);
    }
    if (std::ssize(kept) == before) return false;
    for (Vector* factor : {&factors.left, &factors.right}) {
      *factor = flatten<double>(Matrix(columns(*factor))(Eigen::placeholders::all, kept));
    }
    factors.rank = std::ssize(kept);
    model().adopt(factors);
    model().squared_error = model().exact_squared_error();
    model().noise = std::max(model().noise, model().squared_error / job_.samples.size());
    job_.monitor.count_passes(1);
    job_.noise_at_last_loss = 0;
    nearly_exact_rank_ = -1;
    ++patch_drops_;
    return true;
  }

  // Of one component, summed over the entries.
  double observed_energy(const Factors& factors, Index component) {
    const auto squares = [&](const Vector& factor, Index lines) -> Vector {
      const Index parts = factors.parts();
      return Matrix::Map(&factor[component * lines * parts], parts, lines).colwise().squaredNorm();
    };
    const Vector left = squares(factors.left, factors.rows);
    const Vector right = squares(factors.right, factors.cols);
    const Lines& rows = job_.samples.rows;
    double total = 0;
    for (Index row = 0; row < rows.count; ++row) {
      for (Index e = rows.starts[row]; e < rows.starts[row + 1]; ++e) {
        total += left[row] * right[rows.others[e]];
      }
    }
    return total;
  }

  void fit_and_grow(double slack = 1) {
    while (is_running()) {
      const Index first = job_.monitor.iterations();
      const auto is_far_enough = [&] {
        return is_time_to_grow() || is_time_to_restart(job_.monitor.iterations() - first);
      };
      settle(job_, {.slack = slack, .is_far_enough = is_far_enough});
      if (drop_patches()) continue;
      if (model().squared_error <= slack * job_.exact_error()) return;
      if (!may_grow() || !job_.monitor.may_continue()) return;
      if (table_is_worth_a_try(job_) && try_table()) continue;
      if (!job_.mixes_quickly() && !has_growth_paid()) return;
      ++growths_;
      if (job_.is_nearly_exact()) nearly_exact_rank_ = rank();
      is_resumed_ = false;
      add_components(affordable(std::max(kLeastGrowth, rank() / 2)));
    }
  }

  // The mean square below which a component of the whole estimate is not needed: it is weaker than
  // chance, the noise and the weakest factor, or is lost in the tolerance.
  double idle_level() {
    const double weak =
        std::min({job_.chance(), kIdleShare * model().noise, 0.5 * model().weakest});
    // In bulk data the long lines support components far below the chance of an even pattern.
    const bool chance_tells = coverage_.is_ample(rank()) && !job_.is_bulk();
    return std::max({weak, chance_tells ? job_.chance() : 0,
                     10 * kLastDigit * job_.exact_error() / job_.samples.size()});
  }

  // Offsets are idle if the whole estimate has no higher rank than its factors may have.
  void drop_idle_offsets() {
    if (request_.offsets || !model().layout.has_offset || !is_running()) return;
    Factors whole = model().estimate();
    whole.col_offset += job_.units.centre.reshaped();
    whole = absorb_offsets(whole);
    const Vector values = whole.balance(most_) / std::sqrt(double(whole.rows) * whole.cols);
    const Index needed = (values.array().square() > idle_level()).count();
    const bool is_exact = model().squared_error <= kLastDigit * job_.exact_error();
    if (needed > (request_.rank && is_exact ? most_ : rank())) return;

    whole.balance(std::max(needed, rank()));
    job_.units.recentre(job_.samples, 0 * job_.units.centre);
    Variational plain(job_.samples, false, false);
    plain.noise = model().noise;
    plain.rows.weights = model().rows.weights;
    plain.cols.weights = model().cols.weights;
    plain.adopt(whole);
    model() = std::move(plain);
    fit_and_grow();
  }

  Completion& job_;
  const MatrixRequest& request_;
  const Coverage& coverage_;
  const Index most_;
  int growths_ = 0;
  int patch_drops_ = 0;
  Index nearly_exact_rank_ = -1;  // from which growth has been tried
  double energy_before_growth_ = INFINITY;
  bool may_restart_ = false;
  bool was_cut_short_ = false;
  bool is_resumed_ = false;
  bool has_tried_table_ = false;
};

}  // namespace

void refit_automatically(Completion& job) {
  Fitter(job).refit();
  job.restore_covariances();
}

void complete_automatically(Completion& job) {
  Fitter(job).run();
  job.restore_covariances();
}

}  // namespace ff
