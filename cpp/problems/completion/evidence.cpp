// What a fitted model believes, and the evidence on whether the entries determine the completion.
#include <cmath>

#include "problems/completion/completion.hpp"
#include "problems/completion/graph.hpp"

namespace ff {
namespace {

// Entries at random places, at which the error bars are read.
constexpr Index kProbes = 1000;

// An entry of an exact fit is open if the lines can move it together by this much, in units of the
// data, and by this many times more than they can one by one.
constexpr double kOpenError = 1e-3;
constexpr double kOpenFactor = 10;
// A few open entries only get wide error bars; more than this share make the fit doubtful.
constexpr double kFewOpen = 0.02;

// Without a penalty, a noisy fit needs this many entries a degree of freedom not to overfit.
constexpr double kPlainOversampling = 3;
// The envelope under wrong minima, as in `Census::spurious_noise`.
constexpr double kSpuriousSlope = 0.4;

// A given rank is put to the test by so many further components, in so many sweeps. Those that find
// only noise explain up to this many times what an even pattern would give. What they find beyond
// that is doubled, for the components that lie behind them.
constexpr Index kFurtherComponents = 2;
constexpr int kFurtherSweeps = 2;
constexpr double kChanceSlack = 1.5;
constexpr double kBehindThem = 2;

bool is_complete(const Samples& samples) {
  const Index rows = samples.rows.count;
  const Index cols = samples.cols.count;
  if (samples.rows.entries() < double(rows) * cols) return false;
  const PatternCore core(samples, std::min(rows, cols) - 1);  // An entry may be repeated.
  return core.rows == rows && core.cols == cols;
}

// The first line that has fewer entries than unknowns, in the user's orientation.
std::optional<Place> thin_line(const Completion& job) {
  const Variational& model = *job.model;
  const Side* rows = job.units.transposed ? &model.cols : &model.rows;
  for (const Side* side : {rows, &model.other(*rows)}) {
    for (Index line = 0; line < side->count(); ++line) {
      if (model.lines_of(*side).entries_of(line) < model.layout.rank + side->uses_offset) {
        return Place{side == rows ? "row" : "column", line};
      }
    }
  }
  return std::nullopt;
}

void add_declared_noise(const Completion& job, Evidence& evidence) {
  if (!job.request.noise) return;
  const Variational& model = *job.model;
  const double variance = std::max(model.likely_noise(), model.squared_error / job.samples.size());
  const double found = std::sqrt(variance * model.layout.parts) * job.units.common;
  evidence.noise = {*job.request.noise, job.is_nearly_exact() ? 0 : found};
}

void add_pattern(Completion& job, Evidence& evidence) {
  const Variational& model = *job.model;
  const Index rank = model.layout.rank;
  const bool is_exact = job.is_nearly_exact();
  const bool is_penalised = job.request.method.automatic() && !is_exact;
  if (is_penalised && !job.request.noise) {
    evidence.spare_for_noise = job.samples.size() - model.parameters();
  }
  if (job.unknowns() == 0) return;
  if (rank > 0) evidence.groups = count_islands(job.samples, rank);
  if (job.request.noise == 0.0 && is_exact) evidence.undetermined = thin_line(job);
  if (is_penalised) return;

  const PatternCore core(job.samples, job.unknowns());
  evidence.census = {double(core.entries), core.freedom()};
  if (core.entries == 0) {
    const double entries = job.samples.rows.entries();
    const double lines = job.samples.rows.count + job.samples.cols.count;
    evidence.census = {entries, std::max(entries, job.unknowns() * (lines - job.unknowns()))};
  }
  if (is_exact) return;
  const bool is_ample = core.entries > kPlainOversampling * core.freedom() || job.request.noise;
  const bool is_global =
      is_ample && job.mixes_quickly() &&
      job.relative(model.squared_error) < kSpuriousSlope * square(1 - evidence.census->crowding());
  evidence.recurrence = {.starts = 1, .agreeing = 1, .needed = is_global ? 1 : 2};
}

// The share of the noise that is really components beyond the rank that the user gave.
double share_beyond_given_rank(Completion& job) {
  const Variational& model = *job.model;
  const Index count =
      std::min<Index>(kFurtherComponents, job.coverage.features() - model.layout.rank);
  if (model.layout.rank != job.request.rank || count <= 0) return 0;
  if (job.is_nearly_exact() || job.monitor.halted()) return 0;
  const double by_chance = kChanceSlack * count * job.chance() / model.layout.parts;
  if (by_chance >= model.noise) return 0;
  Variational wider = model;
  wider.grow(count, model.noise, job.random);
  for (int sweep = 0; sweep < kFurtherSweeps; ++sweep) {
    job.monitor.count_passes(wider.sweep(Spread::kNone, 1, job.allows_single(false)));
  }
  const double explained = (model.squared_error - wider.squared_error) / job.samples.size();
  return kBehindThem * std::max(0.0, explained - by_chance) / model.noise;
}

// Components below the threshold of detection pass for noise. The nearer that threshold is to the
// noise itself, the more of it they may be; and more so if they were asked for.
double unseen_variance(Completion& job) {
  if (job.is_table || job.request.noise) return 0;
  const Variational& model = *job.model;
  const double noise = model.noise * model.layout.parts;
  // Weights may have excused the very lines on which such a component lives.
  double unevenness = 1;
  for (const Side* side : {&model.rows, &model.cols}) {
    const Lines& lines = model.lines_of(*side);
    unevenness *= lines.counts().dot(side->weights.cwiseInverse()) / lines.entries();
  }
  const Index missing = job.request.rank.value_or(0) - model.layout.rank;
  double share = square(job.chance() / noise);
  if (job.request.rank) {
    share = 2 * missing / job.coverage.oversampling(1) + share_beyond_given_rank(job);
  }
  return noise * unevenness * std::clamp(share, 0.0, 1.0);
}

// The variances of a table are those of a Gaussian with the fitted covariance. Records differ in
// size about it; and each feature's regression on the others was fitted to the same entries, which
// Akaike's final prediction error allows for.
void inflate_table(const Completion& job, FittedSide& records, FittedSide& features) {
  records.levels = NoiseLevels::among(job.record_sizes);
  records.inflation = records.levels.variances(job.record_sizes);
  records.has_own_inflation = true;
  records.keep_pattern(job.samples.rows);
  const double regressors = job.coverage.entries_in_a_record();
  const auto counts = features.counts.array();
  features.inflation =
      (counts > regressors).select((counts + regressors) / (counts - regressors), 1);
}

Beliefs take_beliefs(Completion& job, bool may_share_errors) {
  Variational& model = *job.model;
  Beliefs beliefs;
  beliefs.noise = model.noise;
  beliefs.unseen_variance = unseen_variance(job);
  std::optional<JointDraws> draws;
  if (may_share_errors && model.layout.rank > 0 && job.is_weakly_coupled())
    draws = draw_jointly(job);
  const bool rows_are_long = &model.long_side() == &model.rows;
  beliefs.rows = {std::move(model.rows), job.samples.rows.counts(), model.layout.parts};
  beliefs.cols = {std::move(model.cols), job.samples.cols.counts(), model.layout.parts};
  if (draws) {
    FittedSide& long_side = rows_are_long ? beliefs.rows : beliefs.cols;
    FittedSide& short_side = rows_are_long ? beliefs.cols : beliefs.rows;
    short_side.draws = std::move(draws->of_short_side);
    long_side.draws = std::move(draws->responses);
    long_side.draws_are_responses = true;
  }
  if (job.is_table) inflate_table(job, beliefs.rows, beliefs.cols);
  return beliefs;
}

// Over the lines that have entries. The others get wide error bars, and are no fault of the fit.
void add_error(Completion& job, const Beliefs& beliefs, Evidence& evidence) {
  const auto random_lines = [&](const FittedSide& side) {
    std::vector<Index> used;
    for (Index line = 0; line < side.count(); ++line) {
      if (side.counts[line] > 0) used.push_back(line);
    }
    std::vector<Index> lines(kProbes);
    for (Index& line : lines) line = used[job.random.below(std::ssize(used))];
    return lines;
  };
  const std::vector<Index> rows = random_lines(beliefs.rows);
  const std::vector<Index> cols = random_lines(beliefs.cols);
  const double size = job.units.energy / job.samples.rows.entries();
  double total = 0;
  double shared = 0;
  double open = 0;
  for (const EntryVariance& entry : entry_variances(beliefs, rows.data(), cols.data(), kProbes)) {
    total += entry.joint;
    shared += entry.joint - entry.separate;
    open += entry.joint > square(kOpenError) + square(kOpenFactor) * entry.separate;
  }
  evidence.error = std::sqrt((total / kProbes + beliefs.unseen_variance) / size);
  const double allowed = job.request.noise == 0.0 ? 0 : kFewOpen;
  if (job.is_nearly_exact() && open > allowed * kProbes) {
    evidence.rival_distance = std::sqrt(shared / kProbes / size);
  }
}

}  // namespace

Assessment assess(Completion& job) {
  Evidence evidence;
  add_declared_noise(job, evidence);
  const bool has_open_gaps = !job.is_table && !job.monitor.halted() && !is_complete(job.samples);
  if (has_open_gaps) {
    evidence.recurrence = job.recurrence;
    add_pattern(job, evidence);
  }
  Beliefs beliefs = take_beliefs(job, has_open_gaps);
  if (has_open_gaps) add_error(job, beliefs, evidence);
  job.units.describe(beliefs);
  return {std::move(beliefs), evidence};
}

}  // namespace ff
