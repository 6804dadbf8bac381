// The stage that brings in the lines' features. It starts from the fit without them, which is what
// is left if they are useless.
#include "problems/completion/completion.hpp"

namespace ff {
namespace {

// Newton steps on the slopes while the other side is held. The prior covariance falls to what the
// features leave of it by about the reliability in each.
constexpr int kFirstSteps = 8;

// Components that are functions of both sides' features: how many are tried, the share of their
// variance that each line may add of its own, and the rounds of power iteration that they get.
constexpr Index kSeeds = 8;
constexpr double kOwnShare = 0.01;
constexpr int kSeedRounds = 10;

// A table's columns are taken as known, and its records have one covariance between them.
void learn_in_table(Completion& job, Side& side) {
  Variational& model = *job.model;
  const bool are_records = &side == &model.rows;
  for (int step = 0; step < kFirstSteps; ++step) {
    side.refresh_precision();
    side.is_at_optimum = true;
    if (are_records) {
      model.update(side, Spread::kNone);
    } else {
      side.take_residuals(model.lines_of(side));
    }
    side.learn_prior(model.lines_of(side));
  }
  if (!are_records) return;
  model.update(side, Spread::kNone);
  side.covariances = pack_symmetric(side.mean_covariance);
  model.squared_error = model.exact_squared_error();
  job.monitor.count_passes(kFirstSteps + 2);
}

void learn_in_factors(Completion& job, Side& side) {
  Variational& model = *job.model;
  const Spread spread = model.cheapest_spread();
  for (int step = 0; step < kFirstSteps; ++step) {
    model.update(side, spread);
    side.learn_prior(model.lines_of(side));
  }
  job.monitor.count_passes(kFirstSteps);
}

// Such components can be found from far fewer entries than those with free factors, but not from a
// start in which each line goes its own way (Jain and Dhillon, "Provable inductive matrix
// completion", 2013).
void seed_components(Completion& job) {
  Variational& model = *job.model;
  const Index most = job.request.rank.value_or(job.coverage.features());
  const Index count = std::min({kSeeds, most - model.layout.rank, model.rows.trend->slopes.cols(),
                                model.cols.trend->slopes.cols()});
  if (count <= 0) return;
  const Index first = model.layout.factor_size();
  const Index added = count * model.layout.parts;
  model.grow(count, model.noise, job.random);
  model.cols.trend->draw_slopes(first, added, model.cols.prior_covariance(first, first),
                                job.random);
  model.cols.means.middleRows(first, added) = model.cols.trend->shifts.middleRows(first, added);
  for (Side* side : {&model.rows, &model.cols}) {
    side->prior_covariance.diagonal().segment(first, added) *= kOwnShare;
  }
  for (int round = 0; round < kSeedRounds; ++round) {
    for (Side* side : {&model.rows, &model.cols}) {
      model.update(*side, Spread::kOwn);
      side->learn_prior(model.lines_of(*side));
      model.update(*side, Spread::kOwn);
    }
  }
  job.monitor.count_passes(4 * kSeedRounds);
}

}  // namespace

const Matrix& Completion::features_of(const Side& side) const {
  return (&side == &model->rows) != units.transposed ? covariates.rows : covariates.cols;
}

void learn_from_features(Completion& job) {
  Variational& model = *job.model;
  for (Side* side : {&model.rows, &model.cols}) {
    side->trend =
        Trend::of(job.features_of(*side), model.lines_of(*side).counts(), model.layout.size());
    if (!side->trend || job.monitor.halted()) continue;
    if (job.is_table) {
      learn_in_table(job, *side);
    } else {
      learn_in_factors(job, *side);
    }
  }
  if (!model.has_trend()) return;
  if (!job.is_table) {
    const bool is_open = !job.is_exact() && !job.monitor.halted();
    if (model.rows.trend && model.cols.trend && is_open) seed_components(job);
    refit_automatically(job);
  }

  for (Side* side : {&model.rows, &model.cols}) {
    if (!side->trend) continue;
    const Vector counts = model.lines_of(*side).counts();
    side->trend->finish(job.features_of(*side));
    for (Index line = 0; line < side->count(); ++line) {
      if (counts[line] == 0)
        side->means.col(line) = side->prior_mean + side->trend->shifts.col(line);
    }
  }
}

}  // namespace ff
