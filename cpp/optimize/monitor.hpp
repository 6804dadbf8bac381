// The record of a solve: its history, its passes, its limit on iterations and the user's callback.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <vector>

#include "linalg/vectors.hpp"
#include "runtime/format.hpp"

namespace ff {

// Why a solve was cut short, if it was.
enum class Halt { kNone, kMaxIter, kDiverged, kStopped };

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
  std::function<bool(Index iteration, double residual, std::vector<Vector>)> callback = {};
  Progress* progress = nullptr;
};

class Monitor {
 public:
  explicit Monitor(const Controls& controls) : controls_(&controls), limit_(controls.max_iter) {}

  // For side work, such as a rehearsal, that the user does not see: it has a limit of its own and
  // no callback, and its passes count as this monitor's, which must outlive it.
  Monitor aside(Index max_iter);

  // Records one iteration. Returns whether to go on.
  bool step(double residual, const Snapshot& snapshot);
  void count_passes(double passes);

  // Whether another iteration may start; asking at the limit is what halts the solve.
  bool may_continue();
  Halt halt() const { return halt_; }
  bool halted() const { return halt_ != Halt::kNone; }
  void diverge() { halt_ = Halt::kDiverged; }

  const Controls& controls() const { return *controls_; }
  const std::vector<double>& history() const { return history_; }
  Index iterations() const { return std::ssize(history_); }
  double passes() const { return passes_; }

 private:
  const Controls* controls_;
  Index limit_;
  Monitor* parent_ = nullptr;
  Halt halt_ = Halt::kNone;
  std::vector<double> history_;
  double passes_ = 0;
};

}  // namespace ff
