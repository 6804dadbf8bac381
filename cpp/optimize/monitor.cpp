#include "optimize/monitor.hpp"

#include <cmath>
#include <cstdarg>
#include <cstdio>

#include "runtime/team.hpp"

namespace ff {

std::string format(const char* pattern, ...) {
  char text[512];
  va_list arguments;
  va_start(arguments, pattern);
  std::vsnprintf(text, sizeof text, pattern, arguments);
  va_end(arguments);
  return text;
}

bool Monitor::step(double residual, const Snapshot& snapshot) {
  checkpoint();
  if (!std::isfinite(residual)) residual = report_.history.empty() ? 1 : report_.history.back();
  report_.history.push_back(residual);
  if (Progress* progress = controls_->progress) {
    progress->count = iterations();
    progress->residual = residual;
  }
  if (controls_->callback && controls_->callback(iterations(), residual, snapshot())) {
    halt_ = Status::kStopped;
  }
  return !halted();
}

bool Monitor::may_continue() {
  if (!halted() && iterations() >= controls_->max_iter) halt_ = Status::kMaxIter;
  return !halted();
}

Report Monitor::finish(double residual, Status verdict, std::string message) {
  report_.residual = residual;
  if (!report_.history.empty()) report_.history.back() = residual;
  report_.status = halted() ? halt_ : verdict;
  if (halt_ == Status::kStopped) {
    message = format("stopped by the callback after %td iterations, at a misfit of %.3g",
                     iterations(), residual);
  } else if (halt_ == Status::kMaxIter) {
    message = format(
        "the misfit is still %.3g after max_iter=%td iterations (tol=%.3g); raise max_iter, or "
        "pass this fit as init to go on",
        residual, controls_->max_iter, controls_->tol);
  } else if (halt_ == Status::kDiverged) {
    message = format(
        "the iteration diverged after %td steps, from a misfit of %.3g; lower the method's step, "
        "or use method=\"auto\"",
        iterations(), residual);
  }
  report_.message = std::move(message);
  return std::move(report_);
}

}  // namespace ff
