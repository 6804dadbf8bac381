#include "problems/phase/kaczmarz.hpp"

#include <cmath>
#include <numeric>

#include "problems/phase/descent.hpp"
#include "problems/phase/starts.hpp"
#include "solve/tuning.hpp"

namespace ff {
namespace {

// The least oversampling at which it finds Gaussian problems' answers from a random start.
constexpr double kLeastOversamplingReal = 3.5;
constexpr double kLeastOversamplingComplex = 2.2;

// Follows the misfits of successive passes. The constants are tuned for the fewest passes on
// Gaussian matrices and octanary masks; a wrong guess only hands over to L-BFGS early or late.
class Pace {
 public:
  // A pass's misfit is an average over the pass; this is what is left at its end.
  double at_end(double misfit) const {
    constexpr double kBestRate = 0.02;
    constexpr double kShareOfPass = 0.6;
    const double rate = std::clamp(misfit / previous_, kBestRate, 1.0);
    return previous_ == INFINITY ? misfit : misfit * std::pow(rate, kShareOfPass);
  }

  // Longer steps shake an iterate off the plateau, or out of a local minimum.
  double boost() const {
    constexpr double kPerIdlePass = 0.07;
    constexpr double kMost = 1.4;
    return previous_ > kPlateau ? std::min(kMost, 1 + kPerIdlePass * idle_) : 1;
  }

  // Whether the coming pass is below the plateau, and above what counts as no noise.
  bool may_meet_noise() const {
    constexpr double kFaintNoise = 1e-3;
    return kFaintNoise < previous_ && previous_ < kPlateau;
  }

  // From a random start the misfit lingers high for a while before it falls.
  bool has_stalled(double misfit) {
    struct Band {
      double above;
      double gain;  // that counts as progress
      int patience;
    };
    constexpr Band kBands[] = {{0.35, 0.93, 16}, {0.25, 0.93, 3}, {0.2, 0.8, 3}, {-1, 0.8, 1}};
    constexpr double kDiverged = 10;
    if (!(misfit < kDiverged)) return true;
    const Band& band = *std::ranges::find_if(kBands, [&](Band b) { return misfit > b.above; });
    previous_ = misfit;
    idle_ = misfit < band.gain * mark_ ? 0 : idle_ + 1;
    if (idle_ == 0) mark_ = misfit;
    return idle_ >= band.patience;
  }

 private:
  static constexpr double kPlateau = 0.3;
  double previous_ = INFINITY;
  double mark_ = INFINITY;
  int idle_ = 0;
};

struct Runner {
  Signal* signal;
  double goal;
  Pace pace = {};
  // Noise keeps the iterates circling the answer, and their mean over a pass is much nearer to it
  // (Polyak and Juditsky, SIAM Journal on Control and Optimization 30, 1992).
  Vector mean = {};

  void add_to_mean(Index terms) {
    if (terms == 1) {
      mean = signal->x;
    } else {
      combine(mean, 1 - 1.0 / terms, mean, 1.0 / terms, signal->x);
    }
  }
};

// With `finished`, for one signal: returns whether that came to hold.
bool run_passes(const Model& model, const Signals& signals,
                const std::function<bool(const Vector&)>& finished) {
  constexpr Index kLooksInAPass = 3;  // saves a good part of the few passes that `finished` takes
  constexpr Index kTermsInAMean = 6;
  std::vector<Runner> runners;
  for (Signal* signal : signals) {
    if (signal->monitor.may_continue()) runners.push_back({signal, signal->goal(model).residual});
  }
  if (runners.empty()) return false;
  const Subsets subsets = *runners[0].signal->refinement.current().subsets(
      Index(model.moving) * model.prior.rank, model.moving / model.op.length());
  std::vector<Index> order(ceil_div(model.op.rows, subsets.group_rows));
  std::iota(order.begin(), order.end(), 0);
  const Index steps = ceil_div(std::ssize(order), subsets.groups_per_step);
  Random random = runners[0].signal->random.fork();

  while (!runners.empty()) {
    Signals active;
    std::vector<Column> columns;
    for (const auto& [signal, goal, pace, mean] : runners) {
      active.push_back(signal);
      columns.push_back({signal->x.data(), signal->x.data(), signal->loss(LossKind::kAmplitude),
                         -subsets.step * pace.boost()});
      columns.back().loss.balance = model.plain.balance.data();
    }
    std::vector<double> misfits(active.size());
    random.shuffle(order);
    for (Index step = 0, terms = 0; step < steps; ++step) {
      const Index first = step * subsets.groups_per_step;
      const Index count = std::min<Index>(subsets.groups_per_step, std::ssize(order) - first);
      sweep_together(model, active, columns, std::span(order).subspan(first, count));
      for (size_t i = 0; i < active.size(); ++i) misfits[i] += columns[i].sums.misfit;
      const auto is_due = [&](Index times) {
        return times * (step + 1) / steps > times * step / steps;
      };
      if (!finished && is_due(kTermsInAMean)) {
        ++terms;
        for (Runner& runner : runners) {
          if (runner.pace.may_meet_noise()) runner.add_to_mean(terms);
        }
      }
      if (finished && is_due(kLooksInAPass) && finished(active[0]->x)) {
        active[0]->monitor.count_passes((step + 1.0) / steps);
        return true;
      }
    }

    Signals rough;
    size_t kept = 0;
    for (size_t i = 0; i < active.size(); ++i) {
      Signal& signal = *active[i];
      const double average = signal.relative(misfits[i]);
      signal.residual = runners[i].pace.at_end(average);
      signal.monitor.count_passes(1);
      if (!std::isfinite(norm(signal.x))) signal.x.setZero();
      const bool going = signal.step(model);
      const bool is_rough = is_too_rough(signal, signal.x, signal.residual, false);
      if (is_rough) rough.push_back(&signal);
      signal.settled = !finished && !is_rough && signal.residual <= runners[i].goal;
      const bool has_mean = !finished && runners[i].pace.may_meet_noise();
      const bool stalled = runners[i].pace.has_stalled(average) && !is_rough;
      if (stalled && has_mean && going && !signal.settled && runners[i].mean.allFinite()) {
        signal.x = std::move(runners[i].mean);
      }
      if (!going || signal.settled || stalled || !signal.monitor.may_continue()) continue;
      std::swap(runners[kept++], runners[i]);
    }
    sharpen_together(rough);
    runners.resize(kept);
  }
  return false;
}

}  // namespace

bool is_ample(const Model& model, const Signal& signal) {
  const double least = model.width() == 1 ? kLeastOversamplingReal : kLeastOversamplingComplex;
  return !model.constrained() && signal.geometry == &model.plain &&
         signal.oversampling(model) >= least;
}

bool kaczmarz_suits(const Model& model, const Signal& signal) {
  return is_ample(model, signal) && signal.refinement.current().subsets(1, 1).has_value();
}

void relax(const Model& model, const Signals& signals) { run_passes(model, signals, {}); }

bool returns_by_kaczmarz(const Model& model, Signal& signal) {
  // A complex matrix loses directions in pairs, and masks lose a good share of them at once.
  constexpr double kLeftOverByMasks = 0.02;
  constexpr double kAboveRounding = 100;
  const double share = model.plain.isometric ? kLeftOverByMasks
                                             : std::pow(kLeftOver, 1.0 / model.op.parts()) /
                                                   std::sqrt(model.moving * model.prior.rank);
  const double near = std::max(share * kPerturbations[0], kAboveRounding * model.op.precision);

  Monitor side = signal.monitor.aside(kRoutineIterations);
  Signal copy(signal, std::move(signal.fitted), signal.weight.copy(), side);
  start_at_random(model, copy);
  combine(copy.x, 1, signal.x, kPerturbations[0], copy.x);
  Vector home = signal.x;
  model.plain.to_whitened(home);
  const bool returned = run_passes(model, {&copy}, [&](Vector x) {
    model.plain.to_whitened(x);
    return model.distance(x, home) < near;
  });
  signal.fitted = std::move(copy.amplitude);  // They were only lent.
  return returned;
}

}  // namespace ff
