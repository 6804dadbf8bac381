#include "runtime/team.hpp"

#include <atomic>
#include <chrono>
#include <set>
#include <stdexcept>
#include <thread>

#include "runtime/buffer.hpp"
#include "runtime/interruptible.hpp"
#include "tests/harness.hpp"

namespace ff::test {
namespace {

using namespace std::chrono_literals;

constexpr int kSizes[] = {1, 2, 3, 7};

void on_team(int threads, const std::function<void()>& body) {
  run_team(threads, [] {}, body);
}

// Holds each task until `count` of them run at once, which takes that many threads.
class Meeting {
 public:
  explicit Meeting(int count) : missing_(count) {}

  bool attend() {
    const auto deadline = std::chrono::steady_clock::now() + 60s;
    --missing_;
    while (missing_ > 0 && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(100us);
    return missing_ <= 0;
  }

 private:
  std::atomic<int> missing_;
};

// The counts are plain integers, so ThreadSanitizer sees any loop that overlaps the next.
void count_visits(int loops) {
  std::vector<int> visits(40), expected(40);
  for (int loop = 0; loop < loops; ++loop) {
    const Index count = loop * 7 % 41;
    parallel_for(count, [&](Index task) {
      ++visits[task];
      if ((loop + task) % 16 == 0) std::this_thread::yield();
    });
    for (Index task = 0; task < count; ++task) ++expected[task];
    FF_CHECK(visits == expected);
  }
}

double harmonic_sum() {
  return parallel_sum(10'000, 10, [](Range range) {
    double sum = 0;
    for (Index i = range.begin; i < range.end; ++i) sum += 1.0 / (i + 1);
    return sum;
  });
}

FF_TEST(team_runs_each_task_once) {
  for (const int threads : kSizes) on_team(threads, [] { count_visits(100); });
}

FF_TEST(team_members_all_arrive_and_wake_again) {
  for (const int threads : kSizes) {
    const Case label(format("%d threads", threads));
    on_team(threads, [&] {
      for (int round = 0; round < 3; ++round) {
        Meeting meeting(threads);
        std::vector<int> members(threads);
        parallel_for(threads, [&](Index task) {
          FF_CHECK(meeting.attend());
          members[task] = worker_index();
        });
        const std::set<int> distinct(members.begin(), members.end());
        FF_CHECK(std::ssize(distinct) == threads && *distinct.rbegin() == threads - 1);
        std::this_thread::sleep_for(5ms);  // The helpers fall asleep.
      }
    });
  }
}

FF_TEST(team_sums_repeat_bit_for_bit) {
  for (const int threads : kSizes) {
    std::set<double> sums;
    for (int repeat = 0; repeat < 20; ++repeat)
      on_team(threads, [&] { sums.insert(harmonic_sum()); });
    FF_CHECK(sums.size() == 1);
    FF_CHECK(std::abs(*sums.begin() - 9.787606036044382) < 1e-12);
  }
}

FF_TEST(team_passes_a_helpers_exception_to_the_caller) {
  for (const int threads : {2, 5}) {
    Meeting meeting(threads);
    FF_CHECK(throws<std::domain_error>([&] {
      on_team(threads, [&] {
        parallel_for(threads, [&](Index) {
          meeting.attend();
          if (worker_index() % 2 == 1) throw std::domain_error("from a helper");
          while (true) checkpoint();
        });
      });
    }));
    on_team(threads, [] { count_visits(5); });
  }
}

FF_TEST(team_is_abandoned_when_the_poll_throws) {
  for (const int threads : {1, 3}) {
    const auto caller = std::this_thread::get_id();
    const auto poll = [&] {
      FF_CHECK(std::this_thread::get_id() == caller);
      throw std::range_error("interrupted");
    };
    const auto endless = [](Index) {
      while (true) {
        checkpoint();
        std::this_thread::sleep_for(1ms);
      }
    };
    FF_CHECK(throws<std::range_error>(
        [&] { run_team(threads, poll, [&] { parallel_for(8, endless); }); }));
  }
}

FF_TEST(team_leaves_a_job_without_checkpoints_behind) {
  std::promise<void> release;
  const auto blocked = [released = release.get_future().share()] { released.wait(); };
  const auto poll = [] { throw std::range_error("interrupted"); };
  FF_CHECK(
      throws<std::range_error>([&] { run_team(1, poll, [&] { run_interruptibly(blocked); }); }));
  release.set_value();
  on_team(1, [] { FF_CHECK(run_interruptibly([] { return 7; }) == 7); });
}

FF_TEST(team_loops_and_teams_nest) {
  on_team(3, [] {
    parallel_for(6, [](Index) {
      FF_CHECK(team_size() == 1);
      count_visits(3);
      on_team(2, [] { count_visits(10); });
    });
    FF_CHECK(team_size() == 3);
    count_visits(10);
  });
}

FF_TEST(teams_of_several_callers_run_at_once_and_share_spare_buffers) {
  std::vector<std::thread> callers;
  for (const int threads : kSizes) {
    callers.emplace_back([threads] {
      for (int call = 0; call < 10; ++call) {
        on_team(threads, [] {
          parallel_for(4, [](Index task) {
            const Buffer<Index> buffer(1 << 14, task);
            FF_CHECK(std::count(buffer.data(), buffer.data() + buffer.size(), task) == 1 << 14);
          });
        });
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
}

}  // namespace
}  // namespace ff::test
