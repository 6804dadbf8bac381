#include "runtime/team.hpp"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <system_error>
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
constexpr auto kLinger = 150us;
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

// Spins at first; then gives way, in case the thread that is awaited needs this very core.
void wait_a_moment(Clock::duration waited) {
  if (waited > 20us) return std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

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
      std::this_thread::sleep_for(20us);
      team.guard(checkpoint);
    }
  }
}

// Linux may start a thread on its creator's core, where it waits for milliseconds beside an idle
// one. Barring that core for an instant moves it.
void move_off_this_core([[maybe_unused]] std::thread& thread) {
#ifdef __linux__
  cpu_set_t allowed, others;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  others = allowed;
  CPU_CLR(sched_getcpu(), &others);
  pthread_setaffinity_np(thread.native_handle(), sizeof others, &others);
  pthread_setaffinity_np(thread.native_handle(), sizeof allowed, &allowed);
#endif
}

// Opens the OpenMP regions of one calling thread, so that the caller never meets their barriers:
// beside a busy core, or BLAS threads that still spin, those turn 2 ms into 12. It also leaves the
// caller without an OpenMP pool, which would hang a forked child.
class Host {
 public:
  ~Host() { post(nullptr); }

  void recruit(Team& team) {
    if (process_ != getpid()) start();
    post(team.shared_from_this());
  }

 private:
  struct Mailbox {
    std::mutex mutex;
    std::condition_variable posted;
    std::optional<std::shared_ptr<Team>> letter;  // a null team ends the thread
    std::atomic<bool> flag{false};                // raised after each letter
  };

  // After a fork the old thread is gone. Its share of the old mailbox keeps that from being
  // destroyed.
  void start() {
    mailbox_ = std::make_shared<Mailbox>();
    const std::lock_guard until_placed(mailbox_->mutex);
    try {
      std::thread thread(serve, mailbox_);
      move_off_this_core(thread);
      thread.detach();
      process_ = getpid();
    } catch (const std::system_error&) {  // The caller then claims every task itself.
    }
  }

  void post(std::shared_ptr<Team> team) {
    if (process_ != getpid()) return;
    {
      const std::lock_guard lock(mailbox_->mutex);
      mailbox_->letter = std::move(team);
    }
    mailbox_->flag = true;
    mailbox_->posted.notify_one();
  }

  static void serve(std::shared_ptr<Mailbox> mailbox) {
    while (true) {
      // In a loop of short calls, the next comes sooner than a sleeper could be woken.
      for (const auto since = Clock::now();
           !mailbox->flag.exchange(false) && Clock::now() - since < kLinger;)
        wait_a_moment(Clock::now() - since);
      std::unique_lock lock(mailbox->mutex);
      mailbox->posted.wait(lock, [&] { return mailbox->letter.has_value(); });
      const std::shared_ptr<Team> team = *std::exchange(mailbox->letter, std::nullopt);
      mailbox->flag = false;
      lock.unlock();
      if (!team) return;
      std::atomic<int> arrived{0};
#ifdef _OPENMP
#pragma omp parallel num_threads(team->size - 1)
#endif
      {
        self = {team.get(), ++arrived, false};
        help(*team);
      }
    }
  }

  std::shared_ptr<Mailbox> mailbox_;
  pid_t process_ = 0;
};
thread_local Host host;

}  // namespace

int available_threads() {
#ifdef _OPENMP
  return std::min(omp_get_max_threads(), omp_get_num_procs());
#else
  return 1;
#endif
}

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
  if (!std::exchange(team.recruited, true)) host.recruit(team);
  team.ring();
  run_available(team);
  await_helpers(team);
  checkpoint();
}

}  // namespace ff
