#include "problems/tensor/outer_search.hpp"

#include <cmath>

#include "problems/tensor/spectral.hpp"

namespace ff {
namespace {

constexpr Index kFirstRank = 4, kMostFoundRank = 128;

// Spare components help a search past poor minima, as long as the entries outnumber the unknowns by
// this much.
constexpr double kLeastOversampling = 1.2;

// New components first get a few sweeps in which nothing shrinks them but a weak prior.
constexpr int kFewestFreeSweeps = 3, kMostFreeSweeps = 30;
constexpr double kFreeNoiseShare = 0.3, kFreeFall = 0.02;

// Relative falls of the squared error in one iteration: below the first, a Gauss-Newton step
// follows each sweep; below the others, a trial fit or the last one has settled.
constexpr double kSlowFall = 1, kTrialFall = 5e-3, kFinalFall = 2e-4;
constexpr double kQuickFall = 0.025;  // A quick search needs modest gains only to a tenth.
constexpr int kMostIterations = 300;  // of one fit; components can trade places for ever

// Shrinkage leaves more than this share of `chance` to any component that is going to stay.
constexpr double kDeadShare = 0.05;
// One that stays may still fit only noise. The best outer product in pure noise has about 2.7 times
// `chance`, before shrinkage.
constexpr double kSpuriousShare = 2.5;

// A fit is closing in when it leaves this share of the last one's squared error. A shortened fit is
// given up when its squared error falls more slowly than this.
constexpr double kClosingIn = 0.01, kShorteningFall = 0.02;
constexpr double kFoundMuch = 0.2;  // likewise, for a fit that has settled
constexpr int kIterationsBeforeShortening = 6;
constexpr double kSuspectShare = 0.5;  // of a component, that the others cannot replace

// A fit aims at the squared error that `tol` asks for, and counts as exact within this factor of
// it.
constexpr double kExactSlack = 100;

// A gain is the logarithm of the factor by which the held-out squared error falls. Doubling the
// rank gains 0.7 or more if exact components decay as fast as 1 / k, and ever more if they do not
// decay. The traffic tensors, photographs and videos that were tried gained less.
constexpr double kLeastGain = 0.02, kPromisingGain = 0.6, kRisingGain = 1.5;

// Attempts in a row that may fail. With few entries for each unknown, starts often miss.
constexpr int kPatience = 2, kPatienceIfScarce = 4;
constexpr double kAmpleOversampling = 8;

// Random directions feel a component if fibres hold about one entry or more. Below the first number
// all starts are spectral, and below the second every other one.
constexpr double kFewPerFibre = 1, kAmplePerFibre = 4;

// A component is far above the noise if it is this many times what chance gives.
constexpr double kClearOfChance = 30;

// A kick moves each factor by this share. A flat direction among n unknowns keeps 1 / sqrt(n) of
// it, which is more than kReturned for up to a million. A fit that has come back is off by no more
// than kAmplification times its misfit.
constexpr double kKick = 0.01, kReturned = 1e-5, kAmplification = 300;

// What a few spare components explain is multiplied by this, for those that lie behind them.
constexpr double kBehindThem = 2;

// An exact fit aims at no less than this share of `tol`, or than this misfit.
constexpr double kLeastSlack = 0.03, kLeastMisfit = 1e-14;
// A trial that leaves this share of the noise has gained, whatever few held-out entries say.
constexpr double kEvidentGain = 0.1;

double fall(double before, double after) { return std::abs(std::log(before / after)); }

}  // namespace

OuterSearch::OuterSearch(const TensorTask& task, const PowerTransform& transform,
                         std::optional<Index> rank)
    : task_(&task),
      transform_(transform),
      rank_(rank),
      entries_(std::make_shared<SlicedEntries>(task.training_cells(),
                                               transform.forward(task.training_values()))),
      best_(*entries_) {}

OuterSearch OuterSearch::afresh() const {
  OuterSearch other = *this;
  other.best_ = OuterModel(*entries_);
  other.failures_ = 0;
  other.lost_some_ = false;
  other.last_gain_ = 0;
  return other;
}

Vector OuterSearch::losses_of(const OuterModel& model) const {
  return task_->losses(model.values(task_->held_out_cells()), transform_);
}

// The error over all cells exceeds that over the entries, the more so the fewer those are.
double OuterSearch::exact_error(const OuterModel& model) const {
  const double size = model.entries().size();
  const double slack =
      std::clamp(1 - std::sqrt(model.unknowns(model.rank) / size), kLeastSlack, 1.0);
  const double rounding = std::max(task_->entries.precision, kLeastMisfit);
  return size * square(std::max(slack * task_->monitor.controls().tol, rounding));
}

// For a fibre as long as the geometric mean of the axes.
double OuterSearch::entries_per_fibre() const {
  const TensorShape& shape = entries_->shape();
  return entries_->size() / std::pow(shape.cells(), 1 - 1.0 / shape.axes());
}

bool OuterSearch::is_exact(const OuterModel& model) const {
  return model.squared_error <= kExactSlack * exact_error(model);
}

int OuterSearch::patience() const {
  const bool is_ample = entries_->size() > kAmpleOversampling * best_.unknowns(best_.rank + 1) &&
                        entries_per_fibre() > kFewPerFibre;
  return is_ample && best_.rank > 0 ? kPatience : kPatienceIfScarce;
}

bool OuterSearch::stands_clear() const {
  return lost_some_ && best_.rank > 0 &&
         best_.energies().minCoeff() > kClearOfChance * best_.chance();
}

// Returns whether to go on.
bool OuterSearch::sweep(OuterModel& model, bool wary, Monitor& monitor) const {
  if (!monitor.may_continue()) return false;
  model.sweep(wary);
  monitor.count_passes(model.shape().axes());
  return monitor.step(std::sqrt(model.squared_error / model.entries().size()), [&] {
    std::vector<Vector> factors;
    const double unit = std::pow(transform_.unit, transform_.power / model.shape().axes());
    for (Index axis = 0; axis < model.shape().axes(); ++axis) {
      factors.push_back(unit * Matrix(model.along(axis)).reshaped());
    }
    return factors;
  });
}

// From random directions, the other axes' uncertainty would shrink new components away before they
// found anything.
void OuterSearch::explore(OuterModel& model, Index count) const {
  const Index slices = model.shape().slices();
  const bool is_spectral = entries_per_fibre() < (failures_ % 2 ? kAmplePerFibre : kFewPerFibre);
  model.grow(is_spectral
                 ? spectral_directions(entries_->cells(0), model.residuals(), count, task_->random)
                 : Matrix(random_vector(count * slices, task_->random).reshaped(count, slices)));
  double last_fall = 0;
  for (int sweeps = 1; sweeps <= kMostFreeSweeps; ++sweeps) {
    const double before = model.squared_error;
    model.noise = kFreeNoiseShare * before / model.entries().size();
    if (!sweep(model, false, task_->monitor) || is_exact(model)) break;
    const double now = fall(before, model.squared_error);
    const bool is_closing_in = model.squared_error < kClosingIn * best_.squared_error;
    if (sweeps >= kFewestFreeSweeps && (is_closing_in || (now < kFreeFall && now < last_fall)))
      break;
    last_fall = now;
  }
  model.learn_noise();
}

// Returns whether it dropped any component.
bool OuterSearch::prune(OuterModel& model) const {
  const double rounding = 100 * exact_error(model) / model.entries().size();
  const Index before = model.rank;
  while (model.drop_weakest(std::max(kDeadShare * model.chance(), rounding))) checkpoint();
  return model.rank < before;
}

// One sweep and, if that was slow, a Gauss-Newton step. Returns whether the fit is still moving.
bool OuterSearch::iterate(OuterModel& model, Descent& descent) const {
  const double before = model.squared_error;
  if (!sweep(model, true, task_->monitor) || model.rank == 0) return false;
  const bool is_slow = descent.iterations++ > 0 && fall(before, model.squared_error) < kSlowFall;
  if (is_slow && model.squared_error > exact_error(model)) {
    task_->monitor.count_passes(descent.newton.step(model));
  }
  model.learn_noise();
  model.learn_priors();
  model.balance();
  if (prune(model)) {
    descent.calm = 0;
    return true;
  }
  descent.calm = fall(before, model.squared_error) < descent.least_fall ? descent.calm + 1 : 0;
  return descent.calm < 2 && descent.iterations < kMostIterations &&
         model.squared_error > exact_error(model);
}

// Returns whether the others, once refitted, do as well but for chance.
bool OuterSearch::try_without(OuterModel& model, const Removal& removal) const {
  OuterModel shorter = model;
  shorter.remove(removal);
  shorter.squared_error = INFINITY;
  Descent descent{kShorteningFall};
  const double by_chance = kSpuriousShare * model.chance() * model.entries().size();
  const double goal = std::max(model.squared_error + by_chance, kExactSlack * exact_error(model));
  while (iterate(shorter, descent) && shorter.squared_error > goal) continue;
  if (shorter.squared_error > goal) return false;
  model = std::move(shorter);
  return true;
}

// Three outer products can add up exactly to two, in many ways. No shrinkage then removes the
// third, and the fit is slow to converge. The spare one is the weakest, or else the most like the
// others.
bool OuterSearch::shorten(OuterModel& model) const {
  const Index rank = model.rank;
  for (bool is_shorter = true; is_shorter && model.rank > 1;) {
    const std::vector<Removal> removals = model.removals();
    const Removal weakest = std::ranges::min(removals, {}, &Removal::loss);
    const Removal likest = std::ranges::min(removals, {}, &Removal::share);
    const bool is_suspect = likest.component != weakest.component && likest.share < kSuspectShare;
    is_shorter = try_without(model, weakest) || (is_suspect && try_without(model, likest));
  }
  return model.rank < rank;
}

void OuterSearch::settle(OuterModel& model, double least_fall) const {
  Descent descent{least_fall};
  while (iterate(model, descent)) continue;
}

// As `settle`, for a fit that may have spare components. It is shortened at growing intervals once
// it is closing in on an exact one, and at the end if it has found much.
void OuterSearch::settle_and_shorten(OuterModel& model, bool thorough) const {
  Descent descent{kTrialFall};
  int next_try = kIterationsBeforeShortening;
  for (bool is_moving = true; is_moving;) {
    is_moving = iterate(model, descent);
    const double share_left = model.squared_error / best_.squared_error;
    descent.least_fall = thorough || share_left < kFoundMuch ? kTrialFall : kQuickFall;
    const bool is_due = is_moving ? share_left < kClosingIn && descent.iterations >= next_try
                                  : share_left < kFoundMuch;
    if (!is_due) continue;
    next_try = 4 * descent.iterations;
    if (shorten(model)) is_moving = true;
  }
}

// To the given rank, or else to the components that are stronger than noise would make them.
bool OuterSearch::cut_back(OuterModel& model) {
  const Index rank = model.rank;
  if (rank_ && rank > *rank_) {
    const double by_chance = (rank - *rank_) * kSpuriousShare * model.chance() * entries_->size();
    error_of_wider_ = std::min(error_of_wider_, model.squared_error + by_chance);
  }
  if (rank_) {
    while (model.rank > *rank_) model.drop_weakest(INFINITY);
  } else {
    while (model.drop_weakest(kSpuriousShare * model.chance())) checkpoint();
  }
  if (model.rank == rank) return false;
  model.squared_error = model.residuals().squaredNorm();
  settle(model, kTrialFall);
  return true;
}

// Of the components to add: as many again, unless some of the last ones died.
Index OuterSearch::next_count() const {
  Index wanted = std::max(kFirstRank, lost_some_ ? best_.rank / 4 : best_.rank) << (failures_ / 2);
  if (rank_) wanted = *rank_ - best_.rank + 1 + *rank_ / 4 + failures_;
  const Index affordable = entries_->size() / (kLeastOversampling * best_.unknowns(1));
  const Index most =
      std::max(rank_.value_or(1), rank_ ? affordable : std::min(affordable, kMostFoundRank));
  return std::min(wanted, most - best_.rank);
}

void OuterSearch::grow(bool thorough) {
  while (!is_exact() && failures_ < patience() && task_->monitor.may_continue()) {
    // With no room for further components, the only other attempt is a fresh one.
    const Index count = next_count(), tried = best_.rank + count;
    OuterModel trial = count > 0 ? best_ : OuterModel(*entries_);
    if (best_.rank >= kMostFoundRank && !rank_) return;
    explore(trial, tried - trial.rank);
    settle_and_shorten(trial, thorough);
    lost_some_ = trial.rank < tried;
    lost_some_ |= cut_back(trial) && !rank_;

    const double gain = std::log(losses().sum() / losses_of(trial).sum());
    const bool is_first = best_.rank == 0;
    const bool has_gained =
        gain > kLeastGain || is_exact(trial) || trial.noise < kEvidentGain * best_.noise;
    failures_ = has_gained ? 0 : failures_ + 1;
    if (has_gained || (is_first && task_->monitor.halted())) best_ = std::move(trial);
    if (is_first) continue;
    const bool is_promising =
        has_gained && (gain > kPromisingGain || gain > kRisingGain * last_gain_);
    last_gain_ = gain;
    if (!is_promising && !thorough) return;
  }
}

double OuterSearch::share_beyond_rank() const {
  if (is_exact()) return 0;
  return std::clamp(kBehindThem * (1 - error_of_wider_ / best_.squared_error), 0.0, 1.0);
}

void OuterSearch::finish() {
  const TensorEntries& all = task_->entries;
  entries_.reset();
  entries_ = std::make_shared<SlicedEntries>(all.cells(), transform_.forward(all.values));
  best_.use(*entries_);
  settle(best_, kFinalFall);
  best_.sort();
}

std::optional<double> OuterSearch::rival_distance() const {
  if (best_.rank == 0) return std::nullopt;
  OuterModel rival = best_;
  for (double& factor : rival.factors.reshaped()) factor *= 1 + kKick * task_->random.normal();
  Monitor monitor = task_->monitor.aside(kMostIterations);
  GaussNewton newton;
  double distance = 0, before = INFINITY;
  while (sweep(rival, false, monitor)) {
    if (fall(before, rival.squared_error) < kSlowFall) monitor.count_passes(newton.step(rival));
    before = rival.squared_error;
    distance = std::sqrt(rival.squared_distance(best_));
    if (distance < kReturned) return std::nullopt;
    if (rival.squared_error <= exact_error(rival)) break;
  }
  const double misfit = std::sqrt(rival.squared_error / entries_->size());
  return distance > kAmplification * misfit ? std::optional(distance) : std::nullopt;
}

}  // namespace ff
