#include "problems/completion/completion.hpp"

#include <cmath>
#include <stdexcept>

namespace ff {

double Completion::exact_error() const {
  // The error over all entries exceeds that over the observed ones, the more so the fewer they are.
  const double slack =
      std::clamp(1 - std::sqrt(1 / coverage.oversampling(model->layout.rank)), 0.03, 1.0);
  return std::max(square(request.controls.tol * slack) * samples.size(),
                  square(std::max(samples.precision(), 2e-15)) * units.energy);
}

bool Completion::step(double passes) {
  monitor.count_passes(passes);
  return monitor.step(relative(model->squared_error),
                      [&] { return units.to_user(model->estimate()).snapshot(); });
}

CompletionResult complete(Samples& samples, const MatrixRequest& request) {
  if (samples.size() == 0)
    throw std::invalid_argument("M has no observed entry; expected at least one");
  const bool automatic = request.method.automatic();
  const bool offsets = automatic && !request.psd && request.offsets.value_or(true);
  Completion job{
      samples, request,
      Units(samples, offsets, automatic && !request.psd && request.noise.value_or(0) == 0),
      Monitor(request.controls), Random(request.controls.seed)};
  // A row's offset has no meaning across columns in different units.
  job.model.emplace(samples, offsets && !job.units.by_column, offsets);

  CompletionResult result;
  Factors estimate;
  std::optional<std::string> ambiguity;
  if (job.units.energy == 0) {
    job.model.emplace(samples, false, false);
    job.units.energy = 1;
    job.model->noise = 1e-300;
    job.model->sweep(Spread::kNone);
    ambiguity = find_ambiguity(job);
    estimate = job.model->estimate();
  } else if (automatic) {
    complete_automatically(job);
    if (!job.is_table && !job.monitor.halted()) ambiguity = find_ambiguity(job);
    if (ambiguity && complete_as_table(job, std::nullopt)) ambiguity.reset();
    estimate = job.model->estimate();
    centre_factors(estimate);
    if (!request.psd) {
      estimate.balance(estimate.rank);
    } else if (const double dropped = estimate.make_positive(estimate.rank) / estimate.rows;
               square(dropped) * samples.size() >
               std::max(1e4 * job.exact_error(), 4 * job.model->variance)) {
      ambiguity = format(
          "the data are not positive semidefinite: negative eigenvalues hold %.3g of their size; "
          "pass psd=False",
          dropped);
    }
  } else {
    estimate = complete_as_published(job);
    if (!job.monitor.halted()) ambiguity = find_ambiguity(job);
  }

  // What is reported is the misfit of the estimate itself, in the user's units.
  const Vector sizes = (job.units.scale / job.units.common).cwiseAbs2();
  double error = job.model->squared_error;
  if (request.psd || job.units.by_column || !job.model->error_is_exact || job.monitor.halted()) {
    Variational final(samples, job.model->rows.uses_offset, job.model->cols.uses_offset);
    final.adopt(estimate);
    error = squared_errors(final.layout, samples.cols, final.cols, final.rows).dot(sizes);
    job.monitor.count_passes(1);
  }

  const Variational& model = *job.model;
  double noise = 0;  // over the entries, in the user's units
  for (Index j = 0; j < sizes.size(); ++j)
    noise += samples.cols.entries_of(j) * sizes[j] / model.cols.weights[j];
  double row_share = 0;
  for (Index i = 0; i < samples.rows.count; ++i)
    row_share += samples.rows.entries_of(i) / model.rows.weights[i];
  noise *= model.noise * model.layout.parts * row_share / square(samples.rows.entries());
  result.noise = request.noise.value_or(
      job.is_exact() && !job.is_table ? 0 : std::sqrt(noise) * job.units.common);

  const double residual = std::sqrt(error / job.units.user_energy);
  const std::string summary =
      job.is_table ? format(
                         "no low rank explains this table, so its gaps are filled from the full "
                         "covariance of its %td %s",
                         std::min(estimate.rows, estimate.cols),
                         estimate.rows < estimate.cols ? "rows" : "columns")
      : job.is_exact() ? format("converged to a misfit of %.3g at rank %td; the data are exact",
                                residual, estimate.rank)
                       : format("converged to a misfit of %.3g at rank %td, with noise of %.3g",
                                residual, estimate.rank, result.noise);
  result.report =
      unjudged(job.monitor, residual, ambiguity ? Status::kAmbiguous : Status::kConverged,
               ambiguity.value_or(summary));

  const Index unseen = request.rank.value_or(0) - estimate.rank;
  result.unseen_variance = model.noise * model.layout.parts *
                           std::clamp(2 * unseen / job.coverage.oversampling(1), 0.0, 1.0);
  estimate.pad_to(request.rank.value_or(0));
  result.factors = job.units.to_user(std::move(estimate));
  result.layout = model.layout;
  result.stored_noise = model.noise;
  result.rows = std::move(job.model->rows);
  result.cols = std::move(job.model->cols);
  result.scale = std::move(job.units.scale);
  result.centre = std::move(job.units.centre);
  return result;
}

double regress_new_rows(Samples& samples, const Layout& layout, Side& rows, Side& cols,
                        const Vector& scale, const Matrix& centre, double noise) {
  const Vector sizes = (scale / scale.maxCoeff()).cwiseAbs2();
  samples.rescale(scale.cwiseInverse(), Matrix::Zero(layout.parts, scale.size()));
  Vector energies = Vector::Zero(scale.size());
  samples.cols.for_each_value(
      [&](Index col, Index, Index, double value) { energies[col] += square(value); });
  samples.rescale(Vector::Ones(scale.size()), centre);

  rows.means = rows.prior_mean.replicate(1, samples.rows.count);
  rows.weights = Vector::Ones(samples.rows.count);
  const bool shared = cols.covariances.cols() < cols.count();
  if (shared) cols.usual_covariance = unpack_symmetric(cols.covariances.data(), layout.size());
  // The second solve removes the rounding of the first.
  for (int solve = 0; solve < 2; ++solve)
    update_side(layout, samples.rows, rows, cols, noise, shared ? Spread::kUsual : Spread::kOwn);
  for (Index row = 0; row < rows.count(); ++row) {
    const double count = samples.rows.entries_of(row) * layout.parts, spare = count - layout.size();
    if (spare < 3) continue;
    // The row's noise, the columns' own uncertainty, and the rounding of the score.
    const double expected = noise * spare + 1e-13 * count +
                            std::max(0.0, rows.scores(kVariance, row) - noise * layout.size()),
                 excess = rows.scores(kSquaredError, row) - expected;
    if (excess > 4 * std::sqrt(2 / spare) * expected)
      rows.weights[row] = noise / (noise + excess / spare * count / spare);
  }
  const double energy = energies.dot(sizes);
  return energy > 0
             ? std::sqrt(squared_errors(layout, samples.cols, cols, rows).dot(sizes) / energy)
             : 0;
}

}  // namespace ff
