// Completion from the full covariance of a table's features, put in the form of a low-rank model.
// The records are the rows of the stored matrix.
#include "problems/completion/completion.hpp"
#include "problems/completion/covariance.hpp"

namespace ff {
namespace {

// A rank of this share of the features has two thirds of the covariance's parameters.
constexpr double kHighRank = 0.4;
// Up to this rank, sweeps are too cheap to need replacing.
constexpr double kCheapRank = 8;
// The least noise of the table's model, over its largest variance: five digits above rounding.
constexpr double kLeastNoise = 1e-11;
// The misfit that a start from a nearly singular covariance is taken to have.
constexpr double kStartNoise = 1e-6;

// Records with features each need a covariance, whose cost is the cube of this.
constexpr Index kWidestWithFeatures = 100;

// A component that exceeds the noise by less than a thousandth is left to it.
constexpr double kAboveNoise = 1.001;

// covariance = W W^T + noise I, and the records' factors are standard normal (Tipping and Bishop,
// "Probabilistic principal component analysis", JRSS B 61, 1999).
void adopt_covariance(Completion& job, const Covariance& covariance, std::optional<Index> low_rank,
                      bool offsets) {
  const auto spectrum = Algebra<double>::hermitian_eigen(covariance.matrix);
  const double noise = std::max(spectrum.values.minCoeff(), kLeastNoise * spectrum.values[0]);
  const Index rank = low_rank.value_or((spectrum.values.array() > kAboveNoise * noise).count());
  const Vector variances = spectrum.values.head(rank).cwiseMax(2 * noise * low_rank.has_value());
  const Matrix loadings =
      spectrum.vectors.leftCols(rank) * (variances.array() - noise).sqrt().matrix().asDiagonal();
  const Covariance::Filled filled =
      covariance.fill(loadings * variances.cwiseInverse().asDiagonal());
  Factors factors = Factors::of<double>(filled.scores, loadings);
  factors.col_offset = covariance.mean;

  Variational& model = job.model.emplace(job.samples, false, offsets);
  model.noise = low_rank ? std::max(noise, kStartNoise) : noise;
  model.adopt(factors);
  model.squared_error = model.exact_squared_error();
  model.error_is_exact = true;
  job.monitor.count_passes(2);
  if (low_rank) return;

  Side& records = model.rows;
  records.prior_mean.setZero();
  records.prior_covariance.setIdentity();
  if (offsets) records.prior_covariance(rank, rank) = 1e-12 * noise;
  // By the law of total variance, what the means leave of the prior is the usual covariance.
  const Matrix left = Algebra<double>::root(records.prior_covariance - records.scatter);
  records.covariances = pack_symmetric(Algebra<double>::times(left, Matrix(left.transpose())));
  model.cols.covariances.setZero(records.covariances.rows(), 1);
  job.record_sizes = {filled.squared_distances, filled.counts};
  job.is_table = true;
}

}  // namespace

// Once the rank is not low, or a step of the table's costs no more than a sweep.
bool table_is_worth_a_try(const Completion& job) {
  const double rank = job.unknowns();
  const double features = job.coverage.features();
  const double seen = job.coverage.entries_in_a_record();
  if (job.model->is_near_rounding()) return false;
  return rank >= kHighRank * features ||
         (rank > kCheapRank + 1 && std::pow(features - seen, 3) < seen * square(rank));
}

bool complete_as_table(Completion& job, TableChoice choice) {
  const MatrixRequest& request = job.request;
  if (request.rank || request.noise || request.psd || request.offsets == true) return false;
  const bool has_features = job.features_of(job.model->rows).size() > 0;
  if (has_features && job.coverage.features() > kWidestWithFeatures) return false;
  const bool offsets = request.offsets.value_or(true);
  std::optional<Covariance> covariance =
      Covariance::of(job.samples.rows, job.samples.cols.count, offsets);
  if (!covariance) return false;
  const bool may_decline = choice == TableChoice::kUnlessLowRank;
  const std::optional<Index> exact_rank = covariance->fit(job.monitor, may_decline);
  if (may_decline && !exact_rank && covariance->is_of_factors_and_noise()) return false;
  adopt_covariance(job, *covariance, exact_rank, offsets);
  // No further component is needed.
  job.noise_at_last_loss = std::numeric_limits<double>::min();
  return true;
}

}  // namespace ff
