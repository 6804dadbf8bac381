#include "problems/completion/complete.hpp"

#include <cmath>
#include <stdexcept>

#include "problems/completion/completion.hpp"

namespace ff {
namespace {

// A negative part counts beyond a hundred exact misfits, and two error bars. These are the squares.
constexpr double kBeyondExact = 1e4;
constexpr double kBeyondErrorBars = 4;

void fit_zeros(Completion& job) {
  job.model.emplace(job.samples, false, false);
  // Zeros have no size, and new rows will be measured in these units.
  job.units.scale.setOnes();
  job.units.common = 1;
  job.units.energy = 1;
  job.model->noise = 1e-300;
  job.model->sweep(Spread::kNone);
}

// The root mean square of the negative part that this drops, if it is beyond the error bars.
std::optional<double> make_positive(const Completion& job, Factors& estimate) {
  const double dropped = estimate.make_positive(estimate.rank) / estimate.rows;
  const double allowed =
      std::max(kBeyondExact * job.exact_error(), kBeyondErrorBars * job.model->variance);
  if (square(dropped) * job.samples.size() > allowed) return dropped;
  return std::nullopt;
}

// Relative, and in the user's units.
double misfit_of(const Factors& estimate, Completion& job) {
  const Variational& model = *job.model;
  double error = model.squared_error;
  if (job.request.psd || job.units.by_column || !model.error_is_exact || job.monitor.halted()) {
    Variational final(job.samples, model.rows.uses_offset, model.cols.uses_offset);
    final.adopt(estimate);
    const Vector sizes = (job.units.scale / job.units.common).cwiseAbs2();
    error = squared_errors(final.layout, job.samples.cols, final.cols, final.rows).dot(sizes);
    job.monitor.count_passes(1);
  }
  return std::sqrt(error / job.units.user_energy);
}

// The root mean square over the entries, in the user's units.
double noise_of(const Completion& job) {
  if (job.request.noise) return *job.request.noise;
  if (job.is_exact() && !job.is_table) return 0;
  const Variational& model = *job.model;
  const auto mean_over_entries = [](const Lines& lines, const Vector& values) {
    return lines.counts().dot(values) / lines.entries();
  };
  const Vector sizes = (job.units.scale / job.units.common).cwiseAbs2();
  const double variance =
      model.noise * model.layout.parts *
      mean_over_entries(job.samples.cols, sizes.cwiseQuotient(model.cols.weights)) *
      mean_over_entries(job.samples.rows, model.rows.weights.cwiseInverse());
  return std::sqrt(variance) * job.units.common;
}

std::string summarize(const Completion& job, double misfit, Index rank, double noise) {
  if (job.is_table) {
    return format(
        "no low rank explains this table, so its gaps are filled from the full covariance of its "
        "%td %s",
        job.samples.cols.count, job.units.transposed ? "rows" : "columns");
  }
  if (job.is_exact()) {
    return format("converged to a misfit of %.3g at rank %td; the data are exact", misfit, rank);
  }
  return format("converged to a misfit of %.3g at rank %td, with noise of %.3g", misfit, rank,
                noise);
}

// Uses up the model. The estimate is that of a named method, or else empty.
CompletionResult result_of(Completion& job, std::optional<Factors> estimate) {
  std::optional<double> negative_part;
  if (!estimate) {
    estimate = job.model->estimate();
    centre_factors(*estimate);
    if (job.request.psd) {
      negative_part = make_positive(job, *estimate);
    } else {
      estimate->balance(estimate->rank);
    }
  }
  CompletionResult result;
  result.noise = noise_of(job);
  const double misfit = misfit_of(*estimate, job);
  const std::string summary = summarize(job, misfit, estimate->rank, result.noise);
  Assessment assessment = assess(job);
  assessment.evidence.misfit = misfit;
  assessment.evidence.negative_part = negative_part;
  const Advice advice{
      .more_data = "observe more entries",
      .check_model = job.request.method.automatic() ? "try another rank" : "use method=\"auto\""};
  result.report = conclude(job.monitor, assessment.evidence, advice, summary);
  result.beliefs = std::move(assessment.beliefs);
  estimate->pad_to(job.request.rank.value_or(0));
  result.factors = job.units.to_user(std::move(*estimate));
  return result;
}

CompletionResult complete_all(Samples& samples, const MatrixRequest& request,
                              const Covariates& covariates) {
  const bool automatic = request.method.automatic();
  const bool is_free = automatic && !request.psd;
  const bool offsets = is_free && request.offsets.value_or(true);
  Completion job{samples,
                 request,
                 covariates,
                 Units(samples, {.centred = offsets,
                                 .may_transpose = is_free,
                                 .lines_may_differ = is_free && request.noise.value_or(0) == 0}),
                 Monitor(request.controls),
                 Random(request.controls.seed)};
  // A row's offset has no meaning across columns in different units.
  job.model.emplace(samples, offsets && !job.units.by_column, offsets);
  std::optional<Factors> estimate;
  if (job.units.energy == 0) {
    fit_zeros(job);
  } else if (automatic) {
    complete_automatically(job);
    if (covariates.any()) learn_from_features(job);
  } else {
    estimate = complete_as_published(job);
  }
  CompletionResult result = result_of(job, std::move(estimate));
  // Entries that do not determine a low rank may still determine the covariance.
  if (automatic && result.report.reason && !job.is_table &&
      complete_as_table(job, TableChoice::kAlways)) {
    if (covariates.any()) learn_from_features(job);
    result = result_of(job, std::nullopt);
  }
  if (job.units.transposed) samples.transpose();
  return result;
}

}  // namespace

CompletionResult complete(Samples& samples, const MatrixRequest& request,
                          const Covariates& covariates) {
  if (samples.size() == 0) {
    throw std::invalid_argument("M has no observed entry; expected at least one");
  }
  const bool screens = request.method.automatic() && !request.psd && request.noise != 0.0;
  const Covariates screened{without_suspects(covariates.rows), without_suspects(covariates.cols)};
  CompletionResult result;
  const auto fit = [&](Samples& kept) -> const Beliefs* {
    result = complete_all(kept, request, screened);
    return result.report.status == Status::kStopped ? nullptr : &result.beliefs;
  };
  std::vector<WildCell> suspects;
  if (screens) suspects = find_suspects(samples);
  std::vector<WildCell> rejected = fit_without_wild_cells(samples, std::move(suspects), fit);
  mention_wild_cells(std::ssize(rejected), result.report);
  result.rejected = std::move(rejected);
  if (!screens) result.beliefs.fences = {};
  return result;
}

}  // namespace ff
