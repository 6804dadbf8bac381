// A fixed prior, and a noise that is lowered slowly. Near the fewest entries that can determine a
// matrix this still finds it; on noisy data the misfit soon stops following.
#include "problems/completion/completion.hpp"

namespace ff {
namespace {

// A component on a few rows and a few columns can grow unchecked where no entry joins them.
bool has_patch(const Variational& model) {
  Factors factors = model.estimate();
  if (factors.balance(factors.rank).size() == 0) return false;
  const auto concentration = [&](const Vector& factor, Index lines) {
    return kurtosis(as_matrix<double>(factor.data(), lines * factors.parts(), factors.rank));
  };
  return (concentration(factors.left, factors.rows).array() > 6 &&
          concentration(factors.right, factors.cols).array() > 6)
      .any();
}

}  // namespace

std::optional<Index> annealing_rank(const Completion& job) {
  const Variational& model = *job.model;
  const Coverage& coverage = job.coverage;
  const std::optional<Index> given = job.request.rank;
  const Index rank = given.value_or(std::min<Index>(coverage.features(), model.layout.rank + 1));
  if (coverage.oversampling(rank) <= 1 || coverage.shows_covariance(rank)) return std::nullopt;
  // Long lines, which a high rank implies, hold no wrong minimum. They can only be slow to finish
  // a nearly exact fit.
  if ((coverage.has_long_lines() || rank > 10) && model.noise > 1e-4) return std::nullopt;
  if (given && has_patch(model)) return rank;
  // Spare components lead out of most wrong minima, but a given rank has none.
  const double oversampling = coverage.oversampling_of_long_lines(rank);
  if (given ? oversampling > 4 && !coverage.has_short_lines() : oversampling > 3)
    return std::nullopt;
  // A failure to fit leaves its misfit in a few lines.
  if (oversampling > 1.7 && model.layout.rank >= given.value_or(0) && !model.has_uneven_noise())
    return std::nullopt;
  return rank;
}

void anneal(Completion& job, const std::function<void()>& converge) {
  const std::optional<Index> rank = annealing_rank(job);
  if (!rank || !job.monitor.may_continue()) return;
  const Coverage& coverage = job.coverage;
  const double oversampling = coverage.oversampling(*rank);
  const double first_error = job.model->exact_squared_error();
  job.monitor.count_passes(1);

  Variational first = std::move(*job.model);
  const Matrix centre = job.units.centre;
  const bool offsets = job.request.offsets.value_or(false) && first.layout.has_offset;
  if (!offsets) job.units.uncentre(job.samples);
  const double size = offsets ? 1 : job.units.energy / job.samples.size();
  Variational& model = job.model.emplace(job.samples, offsets && first.rows.uses_offset, offsets);
  model.grow(*rank, size, job.random);
  // At this noise only the strongest direction can grow, so all lines come to agree on its sign.
  model.noise = size * job.samples.rows.entries() /
                std::sqrt(coverage.records() * coverage.features()) / *rank;
  for (int sweeps = 1; job.monitor.may_continue(); ++sweeps) {
    job.step(model.sweep(Spread::kOwn));
    const double error = model.squared_error / job.samples.size();
    const double rate = model.noise > 0.1 * size ? 0.98 : oversampling > 2.5 ? 0.95 : 0.99;
    model.noise = std::min(rate * model.noise, 30 * error + 1e-30);
    if (job.is_nearly_exact() || (sweeps >= 30 && !(error < 2 * model.noise))) break;
  }
  job.annealed_error = model.squared_error;
  if (job.is_nearly_exact() || model.squared_error < (job.request.rank ? 1.5 : 0.1) * first_error) {
    model.learn_priors();
    converge();
    // Of two close fits this is the likelier, unless it has lost the offsets. But a lower misfit
    // says little if it took a further component that the entries cannot check.
    const bool is_even_match =
        job.request.rank && (oversampling > 2 || model.layout.rank <= first.layout.rank);
    const double gain = !is_even_match ? 0.3 : first.layout.has_offset ? 1 : 1.3;
    if (job.is_exact() || model.exact_squared_error() < gain * first_error) return;
  }
  job.samples.rescale(Vector::Ones(centre.cols()), centre - job.units.centre);
  job.units.centre = centre;
  job.model.emplace(std::move(first));
}

}  // namespace ff
