#include "problems/robust/growth.hpp"

#include <cmath>

namespace ff {
namespace {

constexpr Index kMaxFoundRank = 200, kSmallSide = 20;
constexpr double kSignificant = 1.15;  // times the edge of the noise

}  // namespace

Growth::Growth(Separation& job, Stepper& stepper)
    : job_(job),
      stepper_(stepper),
      most_(job.request.rank.value_or(std::clamp<Index>(smaller_side() / 2, 1, kMaxFoundRank))),
      // Probes are cheap beside the pass, unless one side is short.
      width_(smaller_side() >= 256 && job.area() <= 8 * square(smaller_side()) ? 12 : 4) {}

bool Growth::is_worth_a_search() const {
  const bool at_declared_noise =
      !job_.request.rank && job_.misfit() < 1.05 * job_.request.noise.value_or(0) * job_.data.gain;
  return job_.rank() < most_ && searches_ < 60 && !at_declared_noise &&
         stepper_.level() < 0.7 * fruitless_level_ && stepper_.level() > job_.exact_misfit();
}

void Growth::begin_search() {
  const Index wanted = job_.request.rank ? std::min<Index>(most_ - job_.rank() + 2, 24) : width_;
  search_.emplace(job_, std::min(wanted, smaller_side() - job_.rank()), job_.random.fork());
}

bool Growth::found_only_a_few_lines() const {
  return search_->candidates().strength[0] > kSignificant &&
         search_->candidates().concentration[0] > 6;
}

// Real noise holds ever fainter components without end, and following them would in time absorb the
// outliers too. A matrix of low rank instead has a few strong ones left, or many equal ones.
bool Growth::is_endless_tail(const ComponentSearch::Candidates& found) {
  if (job_.request.rank || job_.request.noise == 0.0 || job_.rank() == 0 || found.share.size() < 4)
    return false;
  const bool fading = found.share[0] < 0.15 && found.strength[3] > kSignificant &&
                      found.share[3] < 0.8 * found.share[0];
  fading_searches_ = fading && job_.misfit() < 0.1 * job_.size ? fading_searches_ + 1 : 0;
  const bool long_tailed = job_.misfit() > 2.4 * stepper_.level();
  return fading && (long_tailed || fading_searches_ >= 3);
}

std::vector<Index> Growth::choose(bool last_chance) {
  const ComponentSearch::Candidates& found = search_->candidates();
  const Index room = std::min(most_ - job_.rank(), found.strength.size());
  std::vector<Index> chosen;
  if ((real_noise_ = is_endless_tail(found))) return chosen;
  for (Index k = 0; k < room; ++k) {
    // Trimming distorts a strong component into weaker false ones, so take only the comparable.
    const bool clear = found.strength[k] > std::max(kSignificant, 0.45 * found.strength[0]);
    // A faint component on a few lines is a lingering outlier, such as a person standing.
    const bool spread = found.concentration[k] < 9 || found.share[k] > 0.25 || job_.request.rank;
    if (clear && spread && found.patchiness[k] < 6) chosen.push_back(k);
  }
  if (!chosen.empty()) return chosen;
  // In a small matrix nothing can stand out.
  const bool small = smaller_side() < kSmallSide;
  const Index owed =
      job_.request.rank ? (last_chance || small ? room : 0) : small && job_.rank() == 0;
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
    for (Matrix* factor : {&job_.left, &job_.right})
      factor->conservativeResize(Eigen::NoChange, factor->cols() + 1);
    job_.left.rightCols(1) = found.left.col(k) / ratio;
    job_.right.rightCols(1) = found.right.col(k) * ratio;
  }
  const Index taken = std::ssize(chosen),
              promising = (found.strength.array() > kSignificant).count();
  if (taken == width_) width_ = std::min<Index>(2 * width_, 16);
  if (promising < found.strength.size())
    width_ = std::max<Index>(4, round_up(promising - taken, 4));
  search_.reset();
  ++searches_;
  stepper_.balance(0);
  if (chosen.empty() || job_.rank() <= rank_at_last_search_) fruitless_level_ = stepper_.level();
  rank_at_last_search_ = job_.rank();
}

}  // namespace ff
