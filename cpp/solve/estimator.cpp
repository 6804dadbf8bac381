#include "solve/estimator.hpp"

#include "solve/rehearsal.hpp"

namespace ff {

Minimum Estimator::minimize_from(Vector start) {
  const Outcome outcome = refit(start, {});
  const Census counts = census(start);
  return {std::move(start), outcome, counts};
}

Stability Estimator::probe(const Minimum& fit) { return perturb_and_refit(*this, fit, true); }

Vector Estimator::perturbed(const Vector& x, double size) {
  const Vector step = random_vector(x.size(), random);
  return x + size * norm(x) / norm(step) * step;
}

Vector perturbed_in_whitened(const Problem& problem, const Vector& x, double size, Random& random) {
  Vector z = x;
  problem.to_whitened(z);
  Vector step = random_vector(z.size(), random);
  problem.from_whitened(step);  // There and back drops the components that are held fixed.
  problem.to_whitened(step);
  combine(z, 1, z, size * norm(z) / norm(step), step);
  problem.from_whitened(z);
  return z;
}

Goal Estimator::goal(const Vector& x, const Effort& effort) const {
  Goal result = census(x).goal(monitor.controls().tol, precision);
  result.residual = effort.misfit.value_or(result.residual);
  result.patience = effort.patience;
  result.iterations = effort.iterations;
  return result;
}

double exact_misfit(const Census& census, double tol, double precision) {
  // A descent can stall a little above its goal, where rounding hides any further gain.
  constexpr double kStall = 2.5;
  return kStall * census.goal(tol, precision).residual;
}

}  // namespace ff
