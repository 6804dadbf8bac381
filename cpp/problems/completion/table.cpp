// Completion from the full covariance of a table's features, put in the form of a low-rank model.
#include "problems/completion/completion.hpp"
#include "problems/completion/covariance.hpp"

namespace ff {

// Once the rank is not low, and a step of the table's costs no more than a sweep.
bool table_is_worth_a_try(const Completion& job) {
  const double rank = job.model->layout.rank, features = job.coverage.features(),
               seen = job.coverage.entries_in_a_record();
  const bool is_closing_in =
      job.relative(job.model->squared_error) < 1e-3 && job.coverage.complete_records() > 2 * rank;
  if (is_closing_in) return false;
  return rank >= 0.4 * features || (rank > 8 && std::pow(features - seen, 3) < seen * square(rank));
}

bool complete_as_table(Completion& job, std::optional<Index> suspected_rank) {
  const MatrixRequest& request = job.request;
  const Samples& samples = job.samples;
  const bool wide = samples.cols.count > samples.rows.count,
             offsets = request.offsets.value_or(true);
  if (request.rank || request.noise || request.psd || request.offsets == true ||
      (wide && job.units.by_column))
    return false;
  const Lines &records = wide ? samples.cols : samples.rows,
              &features = wide ? samples.rows : samples.cols;
  std::optional<Covariance> found = Covariance::of(records, features.count, offsets);
  if (!found || !found->fit(job.monitor, suspected_rank)) return false;

  // covariance = W W^T + noise I, and the records' factors are standard normal.
  const auto spectrum = Algebra<double>::hermitian_eigen(found->matrix);
  const double noise = std::max(spectrum.values.minCoeff(), 1e-11 * spectrum.values[0]);
  const Index rank = (spectrum.values.array() > 1.001 * noise).count();
  const Matrix loadings = spectrum.vectors.leftCols(rank) *
                          (spectrum.values.head(rank).array() - noise).sqrt().matrix().asDiagonal(),
               scores = Matrix::Zero(records.count, rank);
  Factors start =
      wide ? Factors::of<double>(loadings, scores) : Factors::of<double>(scores, loadings);
  (wide ? start.row_offset : start.col_offset) = found->mean;

  Variational& model = job.model.emplace(samples, offsets && wide, offsets);
  model.noise = noise;
  model.adopt(start);
  Side &of_records = wide ? model.cols : model.rows, &of_features = wide ? model.rows : model.cols;
  model.rows.keeps_covariances = wide;  // The fit can find a row's again from its pattern.
  of_records.prior_covariance.setIdentity();
  if (offsets) of_records.prior_covariance(rank, rank) = 1e-12 * noise;
  // The second solve removes the rounding of the first.
  for (int solve = 0; solve < 2; ++solve)
    update_side(model.layout, records, of_records, of_features, noise, Spread::kNone);
  of_features.covariances.setZero(of_records.covariances.rows(), features.count);
  model.squared_error = model.exact_squared_error();
  model.error_is_exact = job.is_table = true;
  job.monitor.count_passes(3);
  return true;
}

}  // namespace ff
