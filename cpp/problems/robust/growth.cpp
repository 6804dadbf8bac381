#include "problems/robust/growth.hpp"

#include <cmath>

namespace ff {
namespace {

constexpr Index kMaxFoundRank = 200;
constexpr int kMostSearches = 60;  // enough to reach that rank

// In a matrix with a side shorter than this, nothing can stand out from the edge of the noise.
constexpr Index kSmallSide = 20;

// Probes in a search: a quarter of a vector of floats, up to a whole one; more for a given rank.
constexpr Index kFewProbes = 4, kManyProbes = 12, kMostProbes = 16, kMostProbesForRank = 24;

// Times the edge of the noise; the margin is for its fluctuation and for uneven noise.
constexpr double kSignificant = 1.15;

// Trimming distorts a strong component into false ones, which have under this share of its
// strength.
constexpr double kComparable = 0.45;

// After a search that found nothing, another is worth its passes once the level is down to this.
constexpr double kFreshLevel = 0.7;

// A kurtosis of 3 k means that a vector lives on one line in k.
constexpr double kOnHalf = 6, kOnAThird = 9;

// A candidate with this share of the residuals' energy is too strong to be a few stray outliers.
constexpr double kDominant = 0.25;

// A sparse candidate is signal if each vector's length over its kurtosis is above this: at 6, it
// rests on 18 lines of normal sizes. Under wide limits the solver is looking for such ones, and 7
// suffice.
constexpr double kManyLines = 6, kSomeLines = 2.3;

constexpr double kSparseExcess = 1.5;  // in limits; see is_signal

constexpr double kFaintDamping = 1e-3;  // keeps a line that fits exactly from being magnified

double concentration(const ComponentSearch::Candidates& found, Index k) {
  return std::max(found.row_kurtosis[k], found.col_kurtosis[k]);
}

// Probes are cheap beside the pass, unless one side is short.
Index first_width(const Separation& job) {
  const double side = std::min(job.data.rows, job.data.cols);
  constexpr double kLongSide = 256, kMostAspect = 8;
  return side >= kLongSide && job.area() <= kMostAspect * square(side) ? kManyProbes : kFewProbes;
}

}  // namespace

Growth::Growth(Separation& job, Stepper& stepper)
    : job_(job),
      stepper_(stepper),
      most_(job.request.rank.value_or(std::clamp<Index>(smaller_side() / 2, 1, kMaxFoundRank))),
      width_(first_width(job)) {}

bool Growth::is_worth_a_search() const {
  constexpr double kNearDeclared = 1.05;
  const double declared = job_.request.noise.value_or(0) * job_.data.gain;
  const bool at_declared_noise = !job_.request.rank && job_.misfit() < kNearDeclared * declared;
  return job_.rank() < most_ && searches_ < kMostSearches && !at_declared_noise &&
         stepper_.level() < kFreshLevel * fruitless_level_ &&
         stepper_.level() > job_.exact_misfit();
}

void Growth::begin_search() {
  const Index wanted =
      job_.request.rank ? std::min(most_ - job_.rank() + 2, kMostProbesForRank) : width_;
  // Under wide limits most lines hold little but a stray outlier, which must not be magnified.
  const double damping = has_wide_limits() ? 1 : kFaintDamping;
  search_.emplace(job_, std::min(wanted, smaller_side() - job_.rank()), damping,
                  job_.random.fork());
}

bool Growth::found_only_a_few_lines() const {
  const ComponentSearch::Candidates& found = search_->candidates();
  return found.strength[0] > kSignificant && concentration(found, 0) > kOnHalf;
}

// Real noise holds ever fainter components without end, and following them would in time absorb the
// outliers too. A matrix of low rank instead has a few strong ones left, or many equal ones.
bool Growth::is_endless_tail(const ComponentSearch::Candidates& found) {
  // The first candidate is faint, and the fourth is significant but fainter still. Calibrated on a
  // clip of people walking.
  constexpr double kFaint = 0.15, kFading = 0.8;
  // Other signs of real noise: a misfit of this many levels, where normal noise has 1.9; or so many
  // such searches in a row at a relative misfit below this.
  constexpr double kLongTailed = 2.4, kSmallMisfit = 0.1;
  constexpr int kFadingSearches = 3;
  if (job_.request.rank || job_.request.noise == 0.0 || job_.rank() == 0 ||
      found.share.size() < 4) {
    return false;
  }
  const bool is_fading = found.share[0] < kFaint && found.strength[3] > kSignificant &&
                         found.share[3] < kFading * found.share[0];
  const bool counts = is_fading && job_.misfit() < kSmallMisfit * job_.size;
  fading_searches_ = counts ? fading_searches_ + 1 : 0;
  return is_fading && (job_.has_scene || job_.misfit() > kLongTailed * stepper_.level() ||
                       fading_searches_ >= kFadingSearches);
}

// A faint component on a few lines is a lingering outlier, such as a person standing; one on a few
// rows and a few columns is as sparse as outliers are. In a matrix, though, many lines are signal.
bool Growth::is_signal(Index k) const {
  const ComponentSearch::Candidates& found = search_->candidates();
  const double by_row = found.row_kurtosis[k], by_column = found.col_kurtosis[k];
  if (has_wide_limits()) {
    // The outliers that such limits let in are sparse, so their singular values pass the edge of
    // normal noise, by about the size of the largest (Bandeira and van Handel, 2016).
    const double edge = job_.misfit() * (std::sqrt(job_.data.rows) + std::sqrt(job_.data.cols));
    const double value =
        found.left.col(k).norm() * found.right.col(k).norm() * job_.kept() / job_.area();
    if (value < edge + kSparseExcess * stepper_.least_limit) return false;
  }
  const double lines = std::min(job_.data.rows / by_row, job_.data.cols / by_column);
  if (!job_.request.video && lines > (has_wide_limits() ? kSomeLines : kManyLines)) return true;
  const bool is_spread = concentration(found, k) < kOnAThird || found.share[k] > kDominant;
  return (is_spread || job_.request.rank) && std::min(by_row, by_column) < kOnHalf;
}

std::vector<Index> Growth::choose(bool last_chance) {
  const ComponentSearch::Candidates& found = search_->candidates();
  const Index room = std::min(most_ - job_.rank(), found.strength.size());
  std::vector<Index> chosen;
  real_noise_ = !has_wide_limits() && is_endless_tail(found);
  if (real_noise_) return chosen;
  const double least = std::max(kSignificant, kComparable * found.strength[0]);
  for (Index k = 0; k < room; ++k) {
    if (found.strength[k] > least && is_signal(k)) chosen.push_back(k);
  }
  if (!chosen.empty()) return chosen;

  const bool is_small = smaller_side() < kSmallSide && !has_wide_limits();
  Index owed = 0;
  if (job_.request.rank && (last_chance || is_small)) owed = room;
  if (!job_.request.rank && is_small && job_.rank() == 0) owed = 1;
  for (Index k = 0; k < owed; ++k) chosen.push_back(k);
  forced_ |= owed > 0;
  return chosen;
}

void Growth::add_components(bool last_chance) {
  const std::vector<Index> chosen = choose(last_chance);
  const ComponentSearch::Candidates& found = search_->candidates();
  for (const Index k : chosen) {
    const double ratio =
        std::sqrt((found.left.col(k).norm() + 1e-150) / (found.right.col(k).norm() + 1e-150));
    for (Matrix* factor : {&job_.left, &job_.right}) {
      factor->conservativeResize(Eigen::NoChange, factor->cols() + 1);
    }
    job_.left.rightCols(1) = found.left.col(k) / ratio;
    job_.right.rightCols(1) = found.right.col(k) * ratio;
  }
  const Index taken = std::ssize(chosen);
  const Index promising = (found.strength.array() > kSignificant).count();
  if (taken == width_) width_ = std::min(2 * width_, kMostProbes);
  if (promising < found.strength.size()) {
    width_ = std::max(kFewProbes, round_up(promising - taken, kFewProbes));
  }
  left_structure_ = promising > taken;
  search_.reset();
  ++searches_;
  stepper_.balance(0);
  if (chosen.empty() || job_.rank() <= rank_at_last_search_) fruitless_level_ = stepper_.level();
  rank_at_last_search_ = job_.rank();
}

double share_of_further_components(Separation job) {
  constexpr int kRounds = 3;
  constexpr double kBehindThem = 2;  // allows for components that so few probes leave out
  const Index width = std::min(kFewProbes, std::min(job.data.rows, job.data.cols) - job.rank());
  if (width <= 0) return 0;
  ComponentSearch search(job, width, kFaintDamping, job.random.fork());
  while (search.rounds() < kRounds) {
    job.pass({search.left_probes(), search.right_probes()});
    search.absorb(job);
  }
  const ComponentSearch::Candidates& found = search.candidates();
  const double share = (found.strength.array() > kSignificant).select(found.share, 0).sum();
  return std::min(1.0, kBehindThem * share);
}

}  // namespace ff
