// The threads behind a team. They sleep between calls, and end with the thread that they serve.
#pragma once

#include <chrono>
#include <functional>

namespace ff {

using Clock = std::chrono::steady_clock;

// Has other threads run job(1) to job(count) side by side, and returns at once. Nothing is
// promised: a job may start late, or never if the system is out of threads.
void start_helpers(int count, std::function<void(int)> job);

// Spins at first; then gives way, in case the thread that is awaited needs this very core.
void wait_a_moment(Clock::duration waited);

}  // namespace ff
