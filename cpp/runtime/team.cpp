#include "runtime/team.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace ff {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto kSpin = 300us;  // longer than the serial steps between two loops, and a wake-up
constexpr auto kPollInterval = 100ms;

struct Abandoned {};

struct Team {
  int size = 1;
  const std::function<void()>* poll = nullptr;
  Clock::time_point next_poll;

  void (*call)(const void*, Index) = nullptr;
  const void* context = nullptr;
  Index count = 0;

  alignas(64) std::atomic<Index> unclaimed{0};
  alignas(64) std::atomic<Index> finished{0};
  alignas(64) std::atomic<int> bell{0};
  std::atomic<int> sleepers{0}, departed{0};
  std::atomic<bool> closed{false}, failed{false};
  std::exception_ptr failure;

  // Keeps the first exception; the other threads then unwind at their next checkpoint.
  template <class Action>
  void guard(const Action& action) {
    try {
      action();
    } catch (...) {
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

void pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

// Returns whether there was a task to run.
bool run_one(Team& team) {
  Index left = team.unclaimed.load();
  do {
    if (left == 0) return false;
  } while (!team.unclaimed.compare_exchange_weak(left, left - 1));
  self.in_task = true;
  if (!team.failed) team.guard([&] { team.call(team.context, team.count - left); });
  self.in_task = false;
  team.finished.fetch_add(1);
  return true;
}

[[maybe_unused]] void help(Team& team) {
  auto idle_since = Clock::now();
  while (!team.closed) {
    if (run_one(team)) {
      idle_since = Clock::now();
    } else if (Clock::now() - idle_since < kSpin) {
      pause();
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
    if (Clock::now() - start < kSpin) {
      pause();
    } else {  // Frees this core for a helper that has lost its own.
      std::this_thread::sleep_for(20us);
      team.guard(checkpoint);
    }
  }
}

void lead(Team& team, const std::function<void()>& body) {
  team.guard(body);
  team.closed = true;
  team.ring();
  // OpenMP's own barrier would spin, perhaps on the very core that a late helper needs.
  for (int spins = 0; team.departed < team.size - 1; ++spins) {
    spins < 500 ? pause() : std::this_thread::sleep_for(20us);
  }
}

#ifdef _OPENMP
// A forked child inherits OpenMP's record of its threads but not the threads, and would hang.
void release_threads_before_fork() {
  static std::once_flag once;
  std::call_once(once, [] {
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
  });
}
#endif

}  // namespace

int available_threads() {
#ifdef _OPENMP
  return std::min(omp_get_max_threads(), omp_get_num_procs());
#else
  return 1;
#endif
}

void run_team([[maybe_unused]] int threads, const std::function<void()>& poll,
              const std::function<void()>& body) {
  Team team;
  team.poll = &poll;
  team.next_poll = Clock::now() + kPollInterval;
  const Membership outer = std::exchange(self, {&team, 0, false});
#ifdef _OPENMP
  if (threads > 1) {
    release_threads_before_fork();
#pragma omp parallel num_threads(std::min(threads, kMaxThreads))
    if (omp_get_thread_num() == 0) {
      team.size = omp_get_num_threads();
      lead(team, body);
    } else {
      self = {&team, omp_get_thread_num(), false};
      help(team);
      self = {};
      ++team.departed;
    }
  }
#endif
  if (!team.closed) lead(team, body);
  self = outer;
  if (team.failure) std::rethrow_exception(team.failure);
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
  team.finished = 0;
  team.unclaimed = count;
  team.ring();
  while (run_one(team)) {
  }
  await_helpers(team);
  checkpoint();
}

}  // namespace ff
