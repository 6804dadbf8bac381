// Threads. The caller runs the algorithm and posts tasks, which it or any helper may claim; the
// helpers (helpers.hpp) stay for the whole solve. Nobody waits for a thread that has claimed
// nothing, so a busy core costs little. Work is cut by shape and team size alone, so
// results do not depend on who ran it.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "runtime/index.hpp"

namespace ff {

constexpr int kMaxThreads = 256;

// The cores that this process may use, within OMP_NUM_THREADS and OpenMP's other limits.
int available_threads();

// Runs `body` on the calling thread with up to `threads - 1` helpers. `poll` is called on that
// thread about ten times a second, and may throw to abandon the work.
void run_team(int threads, const std::function<void()>& poll, const std::function<void()>& body);

// The threads that a parallel loop started here would get: 1 inside another one.
int team_size();

// Which member of its team this thread is, from 0.
int worker_index();

// Long loops call this so that they can be interrupted.
void checkpoint();

void run_tasks(Index count, void (*call)(const void*, Index), const void* context);

template <class Task>
void parallel_for(Index count, const Task& task) {
  run_tasks(count, [](const void* self, Index i) { (*static_cast<const Task*>(self))(i); }, &task);
}

// Into how many tasks to cut `work`, given that less than `grain` is not worth handing over.
inline Index task_count(Index work, Index grain, Index per_thread = 4) {
  const Index team = team_size(), worthwhile = std::max<Index>(1, work / std::max<Index>(1, grain));
  if (team == 1 || worthwhile < team) return std::min(team, worthwhile);
  return team * std::min(per_thread, worthwhile / team);
}

struct Range {
  Index begin, end;
  Index size() const { return end - begin; }
};

inline Range part_of(Index size, Index part, Index parts) {
  return {size * part / parts, size * (part + 1) / parts};
}

template <class Body>
void parallel_ranges(Index size, Index grain, const Body& body) {
  const Index tasks = task_count(size, grain);
  parallel_for(tasks, [&](Index task) { body(part_of(size, task, tasks)); });
}

// The sum of `body` over the ranges, added in order.
template <class Body>
auto parallel_sum(Index size, Index grain, const Body& body) {
  const Index tasks = task_count(size, grain);
  if (tasks == 1) return body(Range{0, size});
  std::vector<decltype(body(Range{}))> parts(tasks);
  parallel_for(tasks, [&](Index task) { parts[task] = body(part_of(size, task, tasks)); });
  for (Index task = 1; task < tasks; ++task) parts[0] += parts[task];
  return std::move(parts[0]);
}

}  // namespace ff
