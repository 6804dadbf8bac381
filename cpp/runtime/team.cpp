#include "runtime/team.hpp"

#include <atomic>
#include <exception>
#include <memory>
#include <utility>

#include "runtime/ending.hpp"
#include "runtime/helpers.hpp"
#include "runtime/platform.hpp"

namespace ff {
namespace {

using namespace std::chrono_literals;

constexpr auto kSpin = 300us;  // longer than the serial steps between two loops, and a wake-up
constexpr auto kPollInterval = 100ms;

struct Abandoned {};

struct Team : std::enable_shared_from_this<Team> {
  int size = 1;
  bool recruited = false;
  const std::function<void()>* poll = nullptr;
  Clock::time_point next_poll;

  void (*call)(const void*, Index) = nullptr;
  const void* context = nullptr;
  Index count = 0;
  std::vector<std::atomic<bool>> taken;  // by task

  alignas(64) std::atomic<Index> unclaimed{0};
  alignas(64) std::atomic<Index> finished{0};
  alignas(64) std::atomic<int> bell{0};
  std::atomic<int> sleepers{0};
  std::atomic<bool> closed{false}, failed{false};
  std::exception_ptr failure;

  // Keeps the first exception; the other threads then unwind at their next checkpoint.
  template <class Action>
  void guard(const Action& action) {
    try {
      action();
    } catch (...) {
      stop_here_if_thread_is_ending();
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }

  void ring() {
    if (sleepers.load() == 0) return;
    bell.fetch_add(1);
    bell.notify_all();
  }
};

struct Membership {
  Team* team = nullptr;
  int index = 0;
  bool in_task = false;
};
thread_local Membership self;

// The right to one task that nobody has taken.
bool claim(Team& team) {
  Index left = team.unclaimed.load();
  do {
    if (left == 0) return false;
  } while (!team.unclaimed.compare_exchange_weak(left, left - 1));
  return true;
}

// Each member starts with its own share of the tasks, whose data its cache holds from the last
// loop. Returns whether there was a task to run.
bool run_available(Team& team) {
  if (!claim(team)) return false;
  Index task = team.count * self.index / team.size;
  do {
    task %= team.count;  // By now this may be the next loop.
    while (team.taken[task].load() || team.taken[task].exchange(true))
      task = (task + 1) % team.count;
    self.in_task = true;
    if (!team.failed) team.guard([&] { team.call(team.context, task); });
    self.in_task = false;
    team.finished.fetch_add(1);
  } while (claim(team));
  return true;
}

void help(Team& team) {
  auto idle_since = Clock::now();
  while (!team.closed) {
    if (run_available(team)) {
      idle_since = Clock::now();
    } else if (const auto waited = Clock::now() - idle_since; waited < kSpin) {
      wait_a_moment(waited);
    } else {
      const int heard = team.bell.load();
      team.sleepers.fetch_add(1);
      if (team.unclaimed.load() == 0 && !team.closed) team.bell.wait(heard);
      team.sleepers.fetch_sub(1);
      idle_since = Clock::now();
    }
  }
}

void await_helpers(Team& team) {
  const auto start = Clock::now();
  while (team.finished.load() < team.count) {
    if (const auto waited = Clock::now() - start; waited < kSpin) {
      wait_a_moment(waited);
    } else {  // Frees this core for a helper that has lost its own.
      platform::nap();
      team.guard(checkpoint);
    }
  }
}

void recruit(Team& team) {
  start_helpers(team.size - 1, [team = team.shared_from_this()](int index) {
    self = {team.get(), index, false};
    help(*team);
  });
}

}  // namespace

void run_team(int threads, const std::function<void()>& poll, const std::function<void()>& body) {
  const auto team = std::make_shared<Team>();
  team->size = std::min(threads, kMaxThreads);
  team->poll = &poll;
  team->next_poll = Clock::now() + kPollInterval;
  const Membership outer = std::exchange(self, {team.get(), 0, false});
  team->guard(body);
  team->closed = true;
  team->ring();
  self = outer;
  // A helper may hold the team for longer, and must not be the one to destroy the exception.
  if (team->failure) std::rethrow_exception(std::exchange(team->failure, nullptr));
}

int team_size() { return self.team && !self.in_task ? self.team->size : 1; }

int worker_index() { return self.index; }

void checkpoint() {
  Team* team = self.team;
  if (!team) return;
  if (team->failed) throw Abandoned();
  if (self.index == 0 && Clock::now() >= team->next_poll) {
    (*team->poll)();
    team->next_poll = Clock::now() + kPollInterval;
  }
}

void run_tasks(Index count, void (*call)(const void*, Index), const void* context) {
  if (count == 1 || team_size() == 1) {
    for (Index task = 0; task < count; ++task) call(context, task);
    return;
  }
  Team& team = *self.team;
  team.call = call;
  team.context = context;
  team.count = count;
  if (std::ssize(team.taken) < count) team.taken = std::vector<std::atomic<bool>>(count);
  for (Index task = 0; task < count; ++task)
    team.taken[task].store(false, std::memory_order_relaxed);
  team.finished = 0;
  team.unclaimed = count;
  if (!std::exchange(team.recruited, true)) recruit(team);
  team.ring();
  run_available(team);
  await_helpers(team);
  checkpoint();
}

}  // namespace ff
