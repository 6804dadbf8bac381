// A fixed prior, and a noise that is lowered slowly. Near the fewest entries that can determine a
// matrix this still finds it; on noisy data the misfit soon stops following.
#include "lowrank/completion.hpp"

namespace ff {

std::optional<Index> annealing_rank(const Completion& job) {
  const Variational& model = *job.model;
  const std::optional<Index> given = job.request.rank;
  const Index rank =
      given.value_or(std::min<Index>(job.coverage.features(), model.layout.rank + 1));
  const double oversampling = job.coverage.oversampling_of_long_lines(rank);
  if (oversampling > (given ? 16 : 3) || job.coverage.oversampling(rank) <= 1 ||
      job.coverage.shows_covariance(rank))
    return std::nullopt;
  // Long lines hold no wrong minimum. They can only be slow to finish a nearly exact fit.
  if (job.coverage.has_long_lines() && model.noise > 1e-4) return std::nullopt;
  // A failure to fit leaves its misfit in a few lines.
  if (oversampling > 1.7 && model.layout.rank >= given.value_or(0) && !model.has_uneven_noise())
    return std::nullopt;
  return rank;
}

void anneal(Completion& job, const std::function<void()>& converge) {
  const std::optional<Index> rank = annealing_rank(job);
  if (!rank || !job.monitor.may_continue()) return;
  Variational first = std::move(*job.model);
  const Matrix centre = job.units.centre;
  const bool offsets = job.request.offsets.value_or(false) && first.layout.has_offset;
  if (!offsets) job.units.uncentre(job.samples);
  const double size = offsets ? 1 : job.units.energy / job.samples.size();
  Variational& model = job.model.emplace(job.samples, offsets && first.rows.uses_offset, offsets);
  model.grow(*rank, size, job.random);
  // At this noise only the strongest direction can grow, so all lines come to agree on its sign.
  model.noise = size * job.samples.rows.entries() /
                std::sqrt(job.coverage.records() * job.coverage.features()) / *rank;
  for (int sweeps = 1; job.monitor.may_continue(); ++sweeps) {
    job.step(model.sweep(Spread::kOwn));
    const double error = model.squared_error / job.samples.size();
    model.noise =
        std::min((model.noise > 0.1 * size ? 0.98 : 0.99) * model.noise, 30 * error + 1e-30);
    if (job.is_nearly_exact() || (sweeps >= 30 && !(error < 2 * model.noise))) break;
  }
  // With a component more than the first fit, it has to be far better.
  if (job.is_nearly_exact() ||
      model.likely_noise() < (job.request.rank ? 0.8 : 0.1) * first.noise) {
    model.learn_priors();
    converge();
    if (job.is_exact() || model.noise < (job.request.rank ? 0.8 : 0.3) * first.noise) return;
  }
  job.samples.rescale(Vector::Ones(centre.cols()), centre - job.units.centre);
  job.units.centre = centre;
  job.model.emplace(std::move(first));
}

}  // namespace ff
