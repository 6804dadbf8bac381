// The record of a solve: its history, its limit on iterations, the user's callback and its verdict.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "linalg/vectors.hpp"

namespace ff {

enum class Status { kConverged, kAmbiguous, kMaxIter, kDiverged, kStopped };

// The current estimate in the user's units, as one or more flat arrays.
using Snapshot = std::function<std::vector<Vector>()>;

// Read by the progress bar while a solve runs.
struct Progress {
  std::atomic<Index> count{0};
  std::atomic<double> residual{0};
};

struct Controls {
  double tol = 1e-10;
  Index max_iter = 0;
  std::uint64_t seed = 0;
  // Returns true to stop. Empty if the user gave no callback.
  std::function<bool(Index iteration, double residual, std::vector<Vector>)> callback;
  Progress* progress = nullptr;
};

struct Report {
  Status status = Status::kConverged;
  std::string message;
  std::vector<double> history;
  double passes = 0;
  double residual = 0;
};

std::string format(const char* pattern, ...) __attribute__((format(printf, 1, 2)));

class Monitor {
 public:
  explicit Monitor(const Controls& controls) : controls_(&controls) {}

  // Records one iteration. Returns whether to go on.
  bool step(double residual, const Snapshot& snapshot);
  void count_passes(double passes) { report_.passes += passes; }

  // Whether another iteration may start; asking at the limit is what makes the status `max_iter`.
  bool may_continue();
  bool halted() const { return halt_ != Status::kConverged; }
  void diverge() { halt_ = Status::kDiverged; }

  // The verdict stands unless the solve was halted.
  Report finish(double residual, Status verdict, std::string message);

  const Controls& controls() const { return *controls_; }
  Index iterations() const { return std::ssize(report_.history); }
  double passes() const { return report_.passes; }

 private:
  const Controls* controls_;
  Status halt_ = Status::kConverged;
  Report report_;
};

}  // namespace ff
