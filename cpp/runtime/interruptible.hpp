// Ctrl-C during a library routine that has no checkpoints.
#pragma once

#include <chrono>
#include <future>
#include <thread>

#include "runtime/team.hpp"

namespace ff {

// Runs `job` on a thread of its own, and waits for it at checkpoints. If the solve is abandoned the
// job still runs to its end, so it must own all that it touches.
template <class Job>
auto run_interruptibly(Job job) {
  std::packaged_task<decltype(job())()> task(std::move(job));
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  while (result.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout)
    checkpoint();
  return result.get();
}

}  // namespace ff
