#include "problems/single_pattern/search.hpp"

#include "runtime/team.hpp"

namespace ff::single_pattern {
namespace {

// These constants were chosen on planted crystals, particles, textures and photographs, like those
// of bench/corpus/patterns.py.

constexpr int kMostStarts = 24;
constexpr int kMostSideBySide = 8;  // Each start holds several arrays of the pattern's size.

// Sharp objects of even density need about 20 cycles; strong phase, a beam stop or a random texture
// need up to 160. So the schedule doubles after every few starts.
constexpr int kFewestCycles = 20;
constexpr int kStartsPerDoubling = 4;
constexpr int kMostDoublings = 3;

// A low cut keeps faint parts, and only a high one gets a grip on a random texture.
constexpr std::array kCuts = {0.2, 0.25, 0.15, 0.35, 0.1, 0.3};

// Under the tight support of an answer, a few cycles free the last speckles of wrong phase.
constexpr int kShakingCycles = 5;

// Short descents, so that the support can follow.
constexpr Reach kWorkingReach{.misfit = kExactMisfit, .steps = 25};
constexpr Index kPolishingSteps = 100;

// The error of a nearly exact fit is up to about this many times its misfit.
constexpr double kErrorPerMisfit = 30;
constexpr double kRounding = 1e-15;

}  // namespace

Estimate Search::run(std::optional<Estimate> init, Random random) {
  run_round(std::move(init), random);
  while (!arrivals_.is_confirmed() && arrivals_.count() < kMostStarts && monitor_.may_continue()) {
    run_round(std::nullopt, random);
  }
  Estimate answer = arrivals_.best().estimate;
  const auto may_improve = [&] { return answer.misfit > kExactMisfit && monitor_.may_continue(); };
  if (arrivals_.recurrence().agreeing > 1 && may_improve()) {
    improve(answer, arrivals_.consensus(), 0);
  }
  bool is_improving = true;
  while (is_improving && may_improve()) is_improving = improve(answer, answer, kShakingCycles);
  return polished(std::move(answer));
}

void Search::run_round(std::optional<Estimate> init, Random& random) {
  const int count = std::clamp(team_size(), 2, kMostSideBySide);
  std::deque<Attempt> attempts;
  std::vector<Arrival> ends(count);
  for (int k = 0; k < count; ++k) {
    const Schedule schedule = schedule_of(arrivals_.count() + k);
    ends[k].cut = schedule.cut;
    if (init && k == 0) {
      attempts.emplace_back(pattern_, std::move(*init), 0, kWorkingReach);
    } else {
      attempts.emplace_back(pattern_, schedule, random.fork(), kWorkingReach);
    }
  }
  const Estimate* to_beat = arrivals_.count() > 0 ? &arrivals_.best().estimate : nullptr;
  advance_to_the_end(attempts, to_beat);
  for (int k = 0; k < count; ++k) ends[k].estimate = attempts[k].estimate();
  attempts.clear();  // What follows needs the memory.
  if (arrivals_.count() >= kStartsPerDoubling) shake(ends, to_beat);
  arrivals_.add(std::move(ends));
}

void Search::shake(std::vector<Arrival>& ends, const Estimate* to_beat) {
  std::deque<Attempt> attempts;
  for (const Arrival& end : ends) {
    attempts.emplace_back(pattern_, end.estimate, kShakingCycles, kWorkingReach);
  }
  advance_to_the_end(attempts, to_beat);
  for (Index k = 0; k < std::ssize(ends); ++k) {
    const Estimate& shaken = attempts[k].estimate();
    if (score(pattern_, shaken) < score(pattern_, ends[k].estimate)) ends[k].estimate = shaken;
  }
}

// Every other start takes the cut that has done best so far, and the rest try the cuts in turn.
Schedule Search::schedule_of(int start) const {
  const int cycles = kFewestCycles << std::min(kMostDoublings, start / kStartsPerDoubling);
  if (start % 2 == 1) return {cycles, kCuts[(start / 2 + 1) % kCuts.size()]};
  return {cycles, arrivals_.count() > 0 ? arrivals_.best().cut : kCuts[0]};
}

bool Search::improve(Estimate& answer, Estimate start, int cycles) {
  std::deque<Attempt> alone;
  alone.emplace_back(pattern_, std::move(start), cycles, kWorkingReach);
  advance_to_the_end(alone, &answer);
  const double ratio = score(pattern_, alone[0].estimate()) / score(pattern_, answer);
  if (ratio < 1) answer = alone[0].estimate();
  return ratio < kStalled;
}

Estimate Search::polished(Estimate answer) {
  const double goal = std::max(kRounding, monitor_.controls().tol / kErrorPerMisfit);
  std::deque<Attempt> alone;
  alone.emplace_back(pattern_, std::move(answer), 0, Reach{goal, kPolishingSteps});
  advance_to_the_end(alone, nullptr);
  return alone[0].estimate();
}

// An iteration, to the user, is one stage of each attempt. It shows the best estimate so far.
void Search::advance_to_the_end(std::deque<Attempt>& attempts, const Estimate* to_beat) {
  while (!std::ranges::all_of(attempts, &Attempt::finished) && monitor_.may_continue()) {
    parallel_for(std::ssize(attempts), [&](Index k) {
      if (!attempts[k].finished()) attempts[k].advance();
    });
    const Estimate* best = to_beat;
    for (Attempt& attempt : attempts) {
      monitor_.count_passes(attempt.take_passes());
      const Estimate& estimate = attempt.estimate();
      if (!best || score(pattern_, estimate) < score(pattern_, *best)) best = &estimate;
    }
    monitor_.step(best->misfit, [&] { return std::vector<Vector>{present_(*best)}; });
  }
}

}  // namespace ff::single_pattern
