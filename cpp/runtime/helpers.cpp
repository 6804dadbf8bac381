#include "runtime/helpers.hpp"

#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <optional>
#include <system_error>
#include <utility>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "runtime/platform.hpp"
#include "runtime/team.hpp"

namespace ff {
namespace {

using namespace std::chrono_literals;

constexpr auto kPolite = 20us;   // of spinning, before a waiting thread offers its core to others
constexpr auto kLinger = 150us;  // In a loop of short calls, the next comes sooner than a wake-up.

// Run job(first) to job(last). An order without a job ends the host.
struct Order {
  std::function<void(int)> job;
  int first = 0, last = 0;
  int callers_core = -1;
};

void carry_out(const Order& order);

// A thread that carries out its owner's orders. It opens the OpenMP regions, so that the owner
// never meets their barriers: beside a busy core, or BLAS threads that still spin, those turn 2 ms
// into 12. It also leaves the owner without an OpenMP pool, which would hang a forked child.
class Host {
 public:
  ~Host() { post({}); }

  void give(Order order) {
    if (!running()) start();
    post(std::move(order));
  }

 private:
  struct Mailbox {
    std::mutex mutex;
    std::condition_variable posted;
    std::optional<Order> order;     // Only the latest counts.
    std::atomic<bool> flag{false};  // raised after each order

    Order take() {
      const auto since = Clock::now();
      while (!flag.exchange(false) && Clock::now() - since < kLinger)
        wait_a_moment(Clock::now() - since);
      std::unique_lock lock(mutex);
      posted.wait(lock, [&] { return order.has_value(); });
      flag = false;
      return *std::exchange(order, std::nullopt);
    }
  };

  bool running() const { return process_ == platform::process_id(); }

  // After a fork the old thread is gone. Its share of the old mailbox keeps that from being
  // destroyed.
  void start() {
    mailbox_ = std::make_shared<Mailbox>();
    const std::lock_guard until_placed(mailbox_->mutex);
    try {
      std::thread thread(serve, mailbox_);
      platform::move_off_this_core(thread);
      thread.detach();
      process_ = platform::process_id();
    } catch (const std::system_error&) {  // The caller then claims every task itself.
    }
  }

  void post(Order order) {
    if (!running()) return;
    {
      const std::lock_guard lock(mailbox_->mutex);
      mailbox_->order = std::move(order);
    }
    mailbox_->flag = true;
    mailbox_->posted.notify_one();
  }

  static void serve(std::shared_ptr<Mailbox> mailbox) {
    while (true) {
      const Order order = mailbox->take();
      if (!order.job) return;
      carry_out(order);
    }
  }

  std::shared_ptr<Mailbox> mailbox_;
  std::int64_t process_ = 0;
};

#ifdef _OPENMP

std::vector<int> cores_of(int place) {
  std::vector<int> cores(omp_get_place_num_procs(place));
  omp_get_place_proc_ids(place, cores.data());
  return cores;
}

int place_of(int core) {
  for (int place = 0; place < omp_get_num_places(); ++place) {
    if (std::ranges::count(cores_of(place), core) > 0) return place;
  }
  return 0;
}

// Under OMP_PROC_BIND, OpenMP takes the host for a main thread, and binds it to the first place,
// where the caller is too. The helpers belong in the places after the caller's.
void take_own_place(int index, int callers_core) {
  if (omp_get_proc_bind() == omp_proc_bind_false || omp_get_num_places() == 0) return;
  platform::bind_this_thread(cores_of((place_of(callers_core) + index) % omp_get_num_places()));
}

void carry_out(const Order& order) {
#pragma omp parallel num_threads(order.last - order.first + 1)
  {
    const int index = order.first + omp_get_thread_num();
    take_own_place(index, order.callers_core);
    order.job(index);
  }
}

#else

// Each host runs one job, and hands the others on to two more: a tree wakes sooner than a line.
void carry_out(const Order& order) {
  thread_local Host left, right;
  const int middle = (order.first + order.last + 1) / 2;
  if (order.first < middle) left.give({order.job, order.first + 1, middle});
  if (middle < order.last) right.give({order.job, middle + 1, order.last});
  order.job(order.first);
}

#endif

}  // namespace

int available_threads() {
#ifdef _OPENMP
  return std::min(omp_get_max_threads(), omp_get_num_procs());
#else
  // Job schedulers and joblib set this variable, whatever a library's threads are made of.
  const char* setting = std::getenv("OMP_NUM_THREADS");
  const int limit = setting ? std::atoi(setting) : 0;
  return std::min(limit > 0 ? limit : kMaxThreads, platform::usable_cores());
#endif
}

void start_helpers(int count, std::function<void(int)> job) {
  thread_local Host host;
  host.give({std::move(job), 1, count, platform::current_core()});
}

void wait_a_moment(Clock::duration waited) {
  if (waited > kPolite) {
    std::this_thread::yield();
  } else {
    platform::pause();
  }
}

}  // namespace ff
