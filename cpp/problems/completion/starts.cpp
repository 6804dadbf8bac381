// Further starts, where a fit may be a wrong local minimum. The least free energy wins, and the
// search ends when that minimum has been reached twice.
#include <cmath>
#include <span>

#include "problems/completion/completion.hpp"
#include "problems/completion/graph.hpp"
#include "problems/completion/reduced_system.hpp"
#include "problems/completion/varpro.hpp"

namespace ff {
namespace {

// Annealing multiplies the noise by this in a sweep: briskly with ample entries, and slowly near
// the fewest that can determine the matrix. Calibrated on planted matrices at 1.5 to 3 entries a
// degree of freedom.
constexpr double kBriskCooling = 0.9;
constexpr double kSlowCooling = 0.985;
constexpr double kSecondOrderCooling = 0.87;
// The noise stays within this factor above the misfit. Annealing ends when the misfit is twice the
// noise, but not in the first sweeps, which any start needs.
constexpr double kMostHeat = 30;
constexpr int kLeastAnnealing = 30;

// Least squares only has to find the basin.
constexpr double kBasinGain = 1e-4;
constexpr double kBasinPasses = 1000;

// With noise of this share of the variance, the priors outweigh the slow modes of a band.
constexpr double kSmoothingNoise = 0.25;
// A start needs this many entries for each degree of freedom, or it fits anything.
constexpr double kLeastOversampling = 1.1;
// No further start begins after so many passes of the search.
constexpr double kMostPasses = 5000;
// Passes leave out the Cholesky factors of second-order steps, which are most of the work on a
// small band. They get this many cycles, or more as the square of the entries beyond kSmallBand.
constexpr double kMostCycles = 1.5e9;
constexpr double kSmallBand = 4000;

// Up to so many components are cut from an exact fit at once. If the rest can be exact, they are in
// 5 to 9 steps on distances between near points, each of which gains far more than this share.
constexpr Index kMostCut = 3;
constexpr Index kStepsAfterCut = 20;
constexpr double kGainAfterCut = 0.02;
// A component under this share of the strongest is within the misfit of a nearly exact fit.
constexpr double kLeastComponent = 1e-7;

// Two fits are the same minimum if they are within this many error bars of each other.
constexpr double kSameMinimum = 2;

// The work that a search may do from here on. A start that has begun is always finished.
class Budget {
 public:
  explicit Budget(Completion& job)
      : job_(job), first_pass_(job.monitor.passes()), first_step_(job.monitor.iterations()) {}

  bool is_spent() const {
    if (job_.monitor.passes() > first_pass_ + kMostPasses) return true;
    if (job_.mixes_quickly()) return false;
    const double order = job_.model->layout.size() * job_.coverage.features();
    const double cycles = (job_.monitor.iterations() - first_step_) * cholesky_cost(order);
    return cycles > kMostCycles * std::max(1.0, square(job_.samples.size() / kSmallBand));
  }

 private:
  Completion& job_;
  double first_pass_;
  Index first_step_;
};

// A fixed prior, and a noise that is lowered slowly (deterministic annealing: Rose, Proc. IEEE 86,
// 1998). Near the fewest entries that can determine a matrix this still finds it.
void anneal(Completion& job, double size) {
  Variational& model = *job.model;
  const Coverage& coverage = job.coverage;
  const Index rank = model.layout.rank;
  double cooling = coverage.is_ample(rank) ? kBriskCooling : kSlowCooling;
  // In a band, sweeps would fall behind the minimum as it moves.
  std::optional<VariableProjection> projection;
  if (!job.mixes_quickly()) {
    projection.emplace(VariableProjection::kClose);
    cooling = kSecondOrderCooling;
  }
  // At this noise only the strongest direction can grow, so all lines come to agree on its sign.
  model.noise = size * job.samples.rows.entries() /
                std::sqrt(coverage.records() * coverage.features()) / rank;
  for (int sweeps = 1; job.monitor.may_continue(); ++sweeps) {
    if (projection && sweeps > kLeastAnnealing / 2) {
      projection->step(model, Spread::kOwn, job.monitor);
    } else {
      job.monitor.count_passes(model.sweep(Spread::kOwn));
    }
    job.report_step();
    const double error = model.squared_error / job.samples.size();
    model.noise = std::max(std::min(cooling * model.noise, kMostHeat * error), job.least_noise());
    if (job.is_nearly_exact() || model.noise <= job.least_noise()) break;
    if (sweeps >= kLeastAnnealing && !(error < 2 * model.noise)) break;
  }
  model.learn_priors();
}

// Gives the means a noise and priors to go on from.
void end_least_squares(Completion& job) {
  Variational& model = *job.model;
  model.noise = std::max(model.squared_error / job.samples.size(), job.least_noise());
  model.adopt(model.estimate());
}

// With no penalty at all, variable projection finds the best minimum from most random starts, also
// where the entries lie in a band.
void project(Completion& job, double /*size*/) {
  Variational& model = *job.model;
  Side& moved = model.short_side();
  for (auto theta : moved.means.colwise()) {
    job.random.fill_normal(theta.data(), model.layout.factor_size());
  }
  const double last_pass = job.monitor.passes() + kBasinPasses;
  minimize_squared_error(model, job.exact_error(), kBasinGain, job.monitor,
                         [&] { return job.report_step() && job.monitor.passes() < last_pass; });
  end_least_squares(job);
}

struct StartRule {
  void (*run)(Completion&, double size);
  bool keeps_offsets;  // Those of a failed fit may only be taking up its misfit.
};
constexpr StartRule kWellMixed[] = {{anneal, false}, {anneal, true},  {project, false},
                                    {anneal, false}, {project, true}, {anneal, true}};
constexpr StartRule kPoorlyMixed[] = {{anneal, false}, {project, false}, {anneal, true},
                                      {project, true}, {anneal, false},  {project, false},
                                      {anneal, true},  {project, true}};

// A fitted model, and the centres that were taken out of the data for it.
struct Candidate {
  Variational model;
  Matrix centre;

  Factors whole() const {
    Factors factors = model.estimate();
    if (factors.col_offset.size()) factors.col_offset += centre.reshaped();
    return absorb_offsets(factors);
  }
};

void run_start(Completion& job, const StartRule& rule, const Candidate& first, Index rank) {
  const bool offsets =
      first.model.layout.has_offset && job.request.offsets.value_or(rule.keeps_offsets);
  job.units.recentre(job.samples, offsets ? first.centre : Matrix(0 * first.centre));
  const double size = offsets ? 1 : job.units.energy / job.samples.size();
  job.model.emplace(job.samples, offsets && first.model.rows.uses_offset, offsets);
  job.model->grow(rank, size, job.random);
  rule.run(job, size);
  settle(job);
  job.restore_covariances();
}

bool agree(const Candidate& a, const Candidate& b) {
  const double area = double(a.model.rows.count()) * a.model.cols.count();
  const double variance = std::min(a.model.mean_variance(), b.model.mean_variance());
  return square(distance(a.whole(), b.whole())) / area <= square(kSameMinimum) * variance;
}

// Nothing fits better, and entries to spare show that this is no accident.
bool is_proven(Completion& job) {
  if (!job.is_nearly_exact()) return false;
  const PatternCore core(job.samples, job.unknowns());
  return core.entries > core.freedom();
}

bool may_be_local_minimum(Completion& job) {
  const Variational& model = *job.model;
  const Index rank = std::max(model.layout.rank, job.request.rank.value_or(1));
  if (job.coverage.oversampling(job.request.rank.value_or(1)) <= 1) return false;
  if (is_proven(job)) return false;
  if (!job.mixes_quickly() && model.noise < kSmoothingNoise) return true;
  if (job.coverage.shows_covariance(rank)) return false;
  if (model.is_near_rounding()) return true;
  // Among entries at random places, long lines average over the whole matrix. With short ones, a
  // failure to fit loses components or leaves its misfit in a few lines.
  if (job.coverage.has_long_lines()) return false;
  return !job.coverage.is_ample(rank) || model.layout.rank < rank || model.has_uneven_noise();
}

// A spare component leads out of many wrong minima.
Index rank_of_starts(const Completion& job) {
  if (job.request.rank) return *job.request.rank;
  Index rank = std::min<Index>(job.coverage.features(), job.model->layout.rank + 1);
  while (rank > 1 && job.coverage.oversampling(rank) < kLeastOversampling) --rank;
  return rank;
}

bool seek_lower_minimum(Completion& job) {
  if (!may_be_local_minimum(job)) return false;
  job.restore_covariances();
  const Candidate first{*job.model, job.units.centre};
  const Index rank = rank_of_starts(job);
  const Budget budget(job);
  std::span<const StartRule> rules = kPoorlyMixed;
  if (job.mixes_quickly()) rules = kWellMixed;

  Candidate best = first;
  bool has_improved = false;
  Recurrence recurrence{.starts = 1, .agreeing = 1, .needed = 2};
  for (const StartRule& rule : rules) {
    if (recurrence.agreeing >= recurrence.needed || !job.monitor.may_continue()) break;
    if (budget.is_spent()) break;
    run_start(job, rule, first, rank);
    if (job.monitor.halted()) break;
    ++recurrence.starts;
    const Candidate found{*job.model, job.units.centre};
    const bool is_exact = is_proven(job);
    const bool is_same = agree(found, best);
    recurrence.agreeing += is_same;
    if (is_exact || found.model.free_energy < best.model.free_energy) {
      if (!is_same) recurrence.agreeing = 1;
      has_improved = true;
      best = found;
    }
    if (is_exact) recurrence.needed = 1;
  }
  job.recurrence = recurrence;
  job.units.recentre(job.samples, best.centre);
  job.model = std::move(best.model);
  return has_improved;
}

// Least squares from the strongest components of a fit. Returns whether that ends exact.
bool is_exact_when_cut(Completion& job, const Candidate& fit, Factors start, Index rank) {
  const bool offsets = job.request.offsets.value_or(false);
  job.units.recentre(job.samples, offsets ? fit.centre : Matrix(0 * fit.centre));
  Variational& model =
      job.model.emplace(job.samples, offsets && fit.model.rows.uses_offset, offsets);
  start.balance(rank);
  model.adopt(start);
  const Index last_step = job.monitor.iterations() + kStepsAfterCut;
  minimize_squared_error(model, job.exact_error(), kGainAfterCut, job.monitor,
                         [&] { return job.report_step() && job.monitor.iterations() < last_step; });
  if (!is_proven(job)) return false;
  end_least_squares(job);
  settle(job);
  job.restore_covariances();
  return is_proven(job);
}

// In a band, a spare component can make up for a twist in the others, and the fit is exact all the
// same. Without it the twist is soon undone. Returns whether a lower rank fits exactly too.
bool seek_lower_rank(Completion& job) {
  if (job.request.rank || !job.model->is_near_rounding() || job.mixes_quickly()) return false;
  if (job.model->layout.rank == 0) return false;
  Candidate first{*job.model, job.units.centre};
  const bool keeps_offsets = job.request.offsets.value_or(false);
  Factors start = keeps_offsets ? first.model.estimate() : first.whole();
  const Vector values = start.balance(start.rank);
  const Index needed = (values.array() > kLeastComponent * values[0]).count();
  const Index highest = needed < first.model.layout.rank ? needed : needed - 1;
  const Index least = std::max<Index>(1, highest + 1 - kMostCut);
  for (Index rank = least; rank <= highest && job.monitor.may_continue(); ++rank) {
    if (!is_exact_when_cut(job, first, start, rank)) continue;
    job.recurrence.reset();
    return true;
  }
  job.units.recentre(job.samples, first.centre);
  job.model = std::move(first.model);
  return false;
}

}  // namespace

bool search_starts(Completion& job) {
  bool has_improved = seek_lower_minimum(job);
  while (seek_lower_rank(job)) has_improved = true;
  return has_improved;
}

}  // namespace ff
