// From evidence to a status. Nothing else in the core says "converged".
#pragma once

#include <string>

#include "optimize/monitor.hpp"
#include "solve/evidence.hpp"
#include "solve/reason.hpp"

namespace ff {

enum class Status { kConverged, kAmbiguous, kMaxIter, kDiverged, kStopped };

// The figure that speaks against an answer, and the threshold that it is on the wrong side of.
struct Doubt {
  Reason reason;
  double found;
  double threshold;
};

// The most basic doubt that the evidence raises, if any.
std::optional<Doubt> judge(const Evidence& evidence);

// Remedies in a solver's own terms. Each is a clause in the imperative.
struct Advice {
  const char* more_data = "add measurements";
  const char* check_model = "check that the model describes the data";
  bool takes_init = true;
};

// The figure, the threshold and the remedy.
std::string describe(const Doubt& doubt, const Evidence& evidence, const Advice& advice);

struct Report {
  Status status = Status::kAmbiguous;
  std::optional<Reason> reason;  // if ambiguous
  std::string message;
  std::vector<double> history;
  double passes = 0;
  double residual = 0;

  bool converged() const { return status == Status::kConverged; }
};

// Ends a solve. `summary` is the message if it was not halted and the evidence raises no doubt.
Report conclude(const Monitor& monitor, const Evidence& evidence, const Advice& advice,
                std::string summary);

}  // namespace ff
