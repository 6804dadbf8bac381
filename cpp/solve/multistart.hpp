// Solving from several starts, until one answer can be trusted or they run out.
#pragma once

#include <optional>

#include "optimize/monitor.hpp"
#include "solve/census.hpp"

namespace ff {

struct Multistart {
  Census census;
  double precision;
  int attempts;
  // Leaves a local minimum in x, and returns its misfit. From the second on, starts are random.
  std::function<double(int attempt, Vector& x)> solve;
  // Relative, and blind to the problem's symmetries.
  std::function<double(const Vector& x, const Vector& reference)> distance;
  // Descends from x on the noise-free data of `home` while `going` allows. Returns the misfit.
  std::function<double(Vector& x, const Vector& home, const Observer& going)> refit;
};

struct Found {
  Vector x;
  double residual = 1;
  std::optional<std::string> ambiguity;
};

Found search(const Multistart& problem, Monitor& monitor, Random random);

}  // namespace ff
