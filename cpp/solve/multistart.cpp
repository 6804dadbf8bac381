#include "solve/multistart.hpp"

namespace ff {
namespace {

// Whether the answer, thrown some way off, is brought back by its own data.
bool is_isolated(const Multistart& problem, const Vector& home, Random& random) {
  if (!problem.refit) return true;
  for (const double kick : {0.2, 0.02}) {
    const Vector noise = random_vector(home.size(), random);
    Vector x = home + kick * norm(home) / norm(noise) * noise;
    // One lost direction would keep about 1 / sqrt(unknowns) of the kick.
    const double near =
        std::max(0.02 * kick / std::sqrt(problem.census.unknowns), 100 * problem.precision);
    const double residual = problem.refit(x, home, [&](const Vector& now, double misfit) {
      return misfit > near || (misfit > 1e-4 * near && problem.distance(now, home) > near);
    });
    const double gap = problem.distance(x, home);
    if (gap <= near) return true;
    if (residual < 1e-3 * gap) return false;
  }
  return true;
}

}  // namespace

Found search(const Multistart& problem, Monitor& monitor, Random random) {
  const Census& census = problem.census;
  Found best;
  int starts = 0;
  bool confirmed = false, credible = false;
  while (!credible && starts < problem.attempts &&
         (starts == 0 || (census.spare() > 0 && !monitor.halted()))) {
    Vector x;
    const double residual = problem.solve(starts++, x);
    const bool near = starts > 1 && problem.distance(x, best.x) < 0.1,
               better = starts == 1 || residual < best.residual;
    confirmed = near || (confirmed && !better);
    if (better) best = {std::move(x), residual, std::nullopt};
    const double share = census.noise(best.residual) / census.spurious_noise();
    const bool roomy =
        census.crowding() < 0.45 && (census.spare() >= 40 || starts == problem.attempts);
    credible = census.spare() > 0 && (best.residual <= 5 * problem.precision || share < 1e-4 ||
                                      (roomy && (share < 1 || confirmed)));
  }
  if (monitor.halted()) return best;
  if (census.spare() <= 0) {
    best.ambiguity =
        format("%.0f measurements cannot determine %.0f real unknowns; use at least twice as many",
               census.measurements, census.unknowns);
  } else if (!credible) {
    best.ambiguity = format(
        "the best of %d start%s leaves a misfit of %.3g, which may be a wrong local minimum (with "
        "over twice as many measurements as unknowns, below %.3g it could not be); add "
        "measurements, or check the model",
        starts, starts == 1 ? "" : "s", best.residual, census.spurious_noise() / census.noise(1));
  } else if (norm(best.x) > 0 && !is_isolated(problem, best.x, random)) {
    best.ambiguity = format(
        "different answers fit these data equally well (misfit %.3g); add independent measurements",
        best.residual);
  }
  return best;
}

}  // namespace ff
