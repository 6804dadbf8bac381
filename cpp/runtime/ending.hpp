// Python before 3.14 ends a daemon thread that asks for the GIL at exit with pthread_exit, which
// unwinds the stack. Destructors would then use the interpreter without its lock, and a handler
// that swallows the unwinding aborts the process. So the thread stops where it is, as it does in
// later versions, and goes with the process.
#pragma once

#include <chrono>
#include <exception>
#include <thread>

namespace ff {

// For `catch (...)`. Returns only if what was caught is a C++ exception.
inline void stop_here_if_thread_is_ending() {
  while (!std::current_exception()) std::this_thread::sleep_for(std::chrono::hours(1));
}

}  // namespace ff
