#include "problems/robust/evidence.hpp"

#include <cmath>

#include "problems/robust/step.hpp"
#include "problems/robust/units.hpp"
#include "problems/robust/user_form.hpp"

namespace ff {
namespace {

// The published method has no guard against a wrong minimum that leaves half of the data unfitted.
constexpr double kLargestPublishedMisfit = 0.5;

// A line is left behind if its level is this many exact misfits, while the usual one is exact.
constexpr double kLeftBehind = 1e4;

std::optional<LineFigure> highest_leverage(const Separation& job, const Uncertainty& uncertainty) {
  std::optional<LineFigure> highest;
  for (const Axis axis : kAxes) {
    Index line = 0;
    const double leverage = uncertainty.of(axis).leverage.maxCoeff(&line);
    if (!highest || leverage > highest->value)
      highest = {user_place(job.data, axis, line), leverage};
  }
  return highest;
}

std::optional<LineFigure> line_left_behind(const Separation& job) {
  std::optional<LineFigure> worst;
  for (const Axis axis : kAxes) {
    Levels levels;
    levels.update(job.sums(axis), job.seen(axis), 0);
    if (levels.usual > kExactSlack * job.exact_misfit()) return std::nullopt;
    if (levels.worst < kLeftBehind * job.exact_misfit()) continue;
    if (worst && worst->value > levels.worst / job.size) continue;
    worst = {user_place(job.data, axis, levels.worst_line), levels.worst / job.size};
  }
  return worst;
}

// The root mean square of the kept residuals over twice their level: 0.94 for normal noise.
double misfit_tails(const Separation& job) {
  return job.misfit() / (2 * std::exp2(tally(job.trimmed.rows, kLogSum).sum() / job.entries()));
}

}  // namespace

double found_noise(const Separation& job) {
  if (job.is_exact()) return 0;
  return job.misfit() / std::sqrt(job.spare_share(job.unknowns())) * noise_unit(job);
}

Evidence gather_evidence(const Separation& job, const Outliers& outliers,
                         const Uncertainty& uncertainty, const std::optional<DensePatch>& patch) {
  const RobustRequest& request = job.request;
  const double energy = product_energy(job.left, job.right);
  Evidence evidence{.misfit = job.misfit() / job.size};
  evidence.error = energy > 0 ? std::sqrt(uncertainty.squared_error() / energy) : 1;
  evidence.census = Census{job.kept(), job.unknowns()};
  if (job.rank() == 0) evidence.skill = 0;
  if (request.noise) {
    const double parts = job.data.complex ? 2 : 1;
    evidence.noise = DeclaredNoise{*request.noise, found_noise(job) * std::sqrt(parts)};
  }

  SplitEvidence& split = evidence.split.emplace();
  split.outlier_share = std::ssize(outliers.values) / job.entries();
  split.declared_share = request.outlier_fraction;
  if (patch) split.patch = {patch->rows, patch->cols, patch->coherence};
  if (patch && job.data.transposed) std::swap(split.patch->rows, split.patch->cols);
  split.leverage = highest_leverage(job, uncertainty);
  if (request.method.automatic()) {
    split.left_behind = line_left_behind(job);
  } else if (!job.is_exact()) {
    split.misfit_tails = misfit_tails(job);
    evidence.recurrence = Recurrence{1, 1, evidence.misfit < kLargestPublishedMisfit ? 1 : 2};
  }
  return evidence;
}

}  // namespace ff
