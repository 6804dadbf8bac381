// method="auto": grow the rank while new components survive, and choose the offsets and the noise.
#include <cmath>
#include <utility>

#include "problems/completion/completion.hpp"

namespace ff {
namespace {

constexpr Index kFirstRank = 8, kMaxFoundRank = 200;

class Fitter {
 public:
  explicit Fitter(Completion& job)
      : job_(job),
        request_(job.request),
        coverage_(job.coverage),
        rows_(job.samples.rows.count),
        cols_(job.samples.cols.count),
        most_(request_.rank.value_or(std::min({rows_, cols_, kMaxFoundRank}))),
        least_noise_(std::max(
            square(request_.noise.value_or(0) / job.units.common) / job.samples.rows.parts(),
            1e-32)) {}

  void run() {
    if (request_.start == Start::kGiven) {
      if (request_.init.rank >= 0.8 * coverage_.features() && job_.monitor.may_continue() &&
          complete_as_table(job_, request_.init.rank))
        return;
      resume();
    } else {
      add_components(request_.rank ? most_ : affordable(kFirstRank));
    }
    fit();
    if (job_.is_table) return;
    // A halt or a pruning may have left the beliefs without covariances.
    if (model().rows.covariances.cols() == 0 || model().cols.covariances.cols() == 0)
      job_.monitor.count_passes(model().sweep(Spread::kUsual));
  }

 private:
  void fit() {
    anneals_later_ = request_.noise.value_or(0) == 0 && request_.start != Start::kGiven;
    // The last sweep is left for after the choice of offsets, which needs one anyway.
    slack_ = 100;
    fit_and_grow();
    slack_ = 1;
    if (job_.is_table) return;
    drop_idle_offsets();
    const auto is_open = [&] {
      return !job_.is_table && !job_.is_exact() && !job_.monitor.halted();
    };
    if (is_open() && model().squared_error <= 100 * job_.exact_error()) fit_and_grow();
    if (std::exchange(anneals_later_, false) && is_open()) anneal(job_, [&] { converge(); });
    if (is_open() && cut_short_) fit_and_grow();
    // Only now: a missing component looks like uneven noise, and weights would hide it.
    if (is_open() && !request_.noise && model().noise > 1e-12 && model().has_uneven_noise()) {
      rows_weighted_ = true;
      converge(8);
      fit_and_grow();
    }
  }

  // Of `wanted` more components. Spare ones that use up a record's few entries take long to die.
  Index affordable(Index wanted) {
    const Index rank = model().layout.rank;
    if (coverage_.shows_covariance(rank + wanted))
      wanted = std::clamp<Index>((coverage_.entries_in_a_record() - rank) / 3, 2, wanted);
    return std::min(wanted, most_ - rank);
  }

  Variational& model() { return *job_.model; }

  bool is_exact() { return model().squared_error <= slack_ * job_.exact_error(); }

  void resume() {
    Factors start = job_.units.from_user(request_.init);
    if (!model().rows.uses_offset && (start.row_offset.any() || !model().cols.uses_offset)) {
      const Index rank = start.rank;
      start = absorb_offsets(start);
      start.balance(std::min(most_, rank + 2));
    } else {
      start.balance(most_);
    }
    model().adopt(start);
    model().squared_error = model().exact_squared_error();
    model().noise = std::max(model().squared_error / job_.samples.size(), least_noise_);
    model().prune(1e-6 * model().noise + 1e-28);
    // An earlier fit has already looked for more components; only a worse misfit reopens that.
    noise_at_last_loss_ =
        request_.init_noise > 0
            ? square(request_.init_noise / job_.units.common) / model().layout.parts
            : 0;
    resumed_ = true;
  }

  // From random directions, the other side's uncertainty would shrink new components away before
  // they found anything. So they first get a few sweeps without it.
  void add_components(Index count) {
    model().grow(count, model().noise, job_.random);
    noise_at_last_loss_ = 0;
    for (int sweep = 0; sweep < 3 && job_.monitor.may_continue(); ++sweep) {
      job_.step(model().sweep(Spread::kNone));
      // What made the columns' noise look uneven was the components that were missing.
      if (!rows_weighted_ && model().likely_noise() < 0.5 * model().noise)
        model().cols.weights.setOnes();
      model().noise =
          std::clamp(model().likely_noise(), std::min(least_noise_, model().noise), model().noise);
    }
  }

  bool may_grow() {
    const bool no_gain_since_loss = noise_at_last_loss_ > 0 &&
                                    model().noise > 0.7 * noise_at_last_loss_ &&
                                    (!resumed_ || model().noise < 1.3 * noise_at_last_loss_);
    return model().layout.rank < most_ && !no_gain_since_loss && model().noise > least_noise_ &&
           growths_ < 24 && model().layout.rank != nearly_exact_rank_;
  }

  bool well_sampled() { return coverage_.is_ample(model().layout.rank); }
  bool shows_covariance() { return coverage_.shows_covariance(model().layout.rank); }
  bool shows_noise_of_columns() {
    return well_sampled() ||
           (shows_covariance() && coverage_.oversampling(model().layout.rank) > 1.5);
  }

  // One that is no stronger than chance may yet die, and show that more are useless.
  bool has_doubtful_component() {
    return (well_sampled() || shows_covariance()) && model().weakest < chance();
  }

  void fit_and_grow() {
    for (converge(); !is_exact() && may_grow() && job_.monitor.may_continue(); converge()) {
      if (table_is_worth_a_try(job_) && complete_as_table(job_, model().layout.rank + 1)) return;
      ++growths_;
      if (job_.relative(model().squared_error) < 1e-9) nearly_exact_rank_ = model().layout.rank;
      resumed_ = false;
      add_components(affordable(std::max<Index>(4, model().layout.rank / 2)));
    }
  }

  // Until the data fit exactly, or the estimate settles, or it is time to try more components.
  void converge(int reweighings = 0) {
    Variational& m = model();
    double mark = INFINITY, last_change = INFINITY;
    for (int calm = 0, slow = 0, flat = 0, sweeps = 0; calm < 2 && job_.monitor.may_continue();) {
      // A component that rests on a few lines is unlike the usual one, and would drift without end.
      lingers_ |= flat >= 4;
      const double passes =
                       m.sweep(lingers_ ? Spread::kOwn : m.cheapest_spread(), m.best_relaxation()),
                   before = m.noise;
      if (!job_.step(passes)) return;
      // A noisy column left at full weight would be given a component of its own.
      if (reweighings-- > 0) {
        m.learn_weights(true);
      } else if (!request_.noise && !rows_weighted_ && sweeps < 12) {
        shows_noise_of_columns() && m.noise > 1e-10 && m.likely_noise() > 0.3 * m.noise
            ? m.learn_weights(false)
            : void(m.cols.weights = m.cols.weights.cwiseSqrt());
      }
      m.noise = std::max(m.likely_noise(), least_noise_);
      m.learn_priors();
      const Index lost = m.prune(negligible());
      if (lost) noise_at_last_loss_ = std::max(m.noise, before);
      if (is_exact() && !lost) return;
      const double fall = std::abs(std::log(m.noise / before));
      slow = fall < 0.05 ? slow + 1 : 0;
      flat += fall < 3e-3 && m.change > 0.8 * std::exchange(last_change, m.change);
      if (slow >= 3 && reweighings <= 0 && may_grow() && !has_doubtful_component()) return;
      const bool settled = m.change <= kPatience * m.variance && fall < 1e-3;
      const bool at_rounding =
          slow >= 2 &&
          m.squared_error < square(1e3 * job_.samples.precision()) * job_.units.energy &&
          m.change > 0.1 * m.squared_error;
      calm = !lost && reweighings <= 0 && (settled || at_rounding) ? calm + 1 : 0;
      if (is_drifting(++sweeps, mark)) return;
    }
  }

  // Factors can trade places for ever, to no gain. And annealing may be quicker than a slow fall.
  bool is_drifting(int sweeps, double& mark) {
    if (sweeps % 50) return false;
    const double fall = std::abs(std::log(std::exchange(mark, model().noise) / model().noise));
    if (fall < 2e-3) return true;
    return cut_short_ = anneals_later_ && sweeps >= 150 && fall < 1 && annealing_rank(job_);
  }

  // The mean square of a component that noise alone would give, and of one that is as good as gone.
  double chance() {
    return model().noise * model().layout.parts * square(std::sqrt(rows_) + std::sqrt(cols_)) /
           job_.samples.rows.entries();
  }
  double negligible() {
    // Shrinkage leaves at least this share of `chance` to any component that is going to stay.
    const double lasting = double(rows_) * cols_ / std::pow(std::sqrt(rows_) + std::sqrt(cols_), 4);
    return std::max(std::max(0.01, 0.5 * lasting) * std::min(chance(), model().noise),
                    job_.is_exact() ? 100 * job_.exact_error() / job_.samples.size() : 0);
  }

  // Offsets are idle if the whole estimate has no higher rank than its factors may have.
  void drop_idle_offsets() {
    if (request_.offsets || !model().layout.has_offset || job_.monitor.halted()) return;
    Factors whole = model().estimate();
    whole.col_offset += job_.units.centre.reshaped();
    whole = absorb_offsets(whole);
    const Vector values = whole.balance(most_) / std::sqrt(double(rows_) * cols_);
    const double floor = std::max(std::min({chance(), 0.02 * model().noise, 0.5 * model().weakest}),
                                  1e3 * job_.exact_error() / job_.samples.size());
    const Index needed =
        (values.array().square() > std::max(floor, well_sampled() ? chance() : 0)).count();
    if (needed > (request_.rank && model().squared_error <= 100 * job_.exact_error()
                      ? most_
                      : model().layout.rank))
      return;

    whole.balance(std::max(needed, model().layout.rank));
    job_.units.uncentre(job_.samples);
    Variational plain(job_.samples, false, false);
    plain.noise = model().noise;
    plain.rows.weights = model().rows.weights;
    plain.cols.weights = model().cols.weights;
    plain.adopt(whole);
    job_.model.emplace(std::move(plain));
    fit_and_grow();
  }

  // A sweep's squared change, in units of the posterior variance, that counts as no change.
  static constexpr double kPatience = 2e-4;

  Completion& job_;
  const MatrixRequest& request_;
  const Coverage& coverage_;
  const Index rows_, cols_, most_;
  const double least_noise_;
  double noise_at_last_loss_ = 0;  // of a component; 0 if none since the last growth
  double slack_ = 1;
  int growths_ = 0;
  Index nearly_exact_rank_ = -1;  // from which growth has been tried
  bool resumed_ = false, rows_weighted_ = false, lingers_ = false;
  bool anneals_later_ = false, cut_short_ = false;
};

}  // namespace

void complete_automatically(Completion& completion) { Fitter(completion).run(); }

}  // namespace ff
