#include "problems/phase/rival_models.hpp"

#include <cmath>

#include "operators/masks.hpp"
#include "problems/phase/descent.hpp"
#include "problems/phase/speckle.hpp"
#include "problems/phase/starts.hpp"
#include "solve/eigenspace.hpp"
#include "solve/thresholds.hpp"
#include "solve/tuning.hpp"

namespace ff {
namespace {

// A rival needs only to show whether it is far better, from a start that is near.
constexpr double kRivalPatience = 0.02;
constexpr Index kRivalIterations = 150;
// Amplitudes for intensities leave a misfit of about 0.2.
constexpr double kPoorMisfit = 0.05;
// With more unknowns for each row than this, a wider model can fit anything.
constexpr double kMostRivalCrowding = 0.8;

// A side problem under some other model.
struct Trial {
  Trial(const Model& model, Signal& owner, Buffer<double> amplitudes, Buffer<double> weights)
      : model(model),
        side(owner.monitor.aside(Effort().iterations)),
        signal(owner, std::move(amplitudes), std::move(weights), side) {
    signal.refinement = Refinement(model.op, signal.geometry->stretch());
  }

  // Stops once it has beaten that noise decisively.
  void descend_on(LossKind kind, double noise, Index iterations = kRivalIterations) {
    const double enough = kDecisiveNoiseRatio / 2 * noise / signal.census(model).noise(1);
    descend(model, {&signal},
            {.kind = kind, .enough = enough, .effort = {kRivalPatience, iterations}});
  }

  RivalFit result(Reason reason, double distance) const {
    return {reason, signal.census(model), signal.residual, distance};
  }

  const Model& model;
  Monitor side;
  Signal signal;
};

double noise_of(const Model& model, const Signal& signal) {
  return signal.census(model).noise(signal.residual);
}

std::optional<RivalFit> with_other_power(const Model& model, Signal& signal) {
  // Roots are flatter than what a fit to them can predict, and squares less flat.
  constexpr double kTelling = 0.05;
  const bool intensities = model.request.intensities;
  if (signal.residual < kPoorMisfit) return std::nullopt;
  const double excess =
      flatness(signal, signal.amplitude.data()) - flatness(signal, signal.fitted.data());
  if (signal.background == 0 && (intensities ? excess : -excess) < kTelling) return std::nullopt;
  Buffer<double> amplitudes(signal.rows);
  for (Index i = 0; i < signal.rows; ++i) {
    const double given = std::sqrt(std::max(0.0, signal.measured_intensity(model, i)));
    amplitudes[i] = intensities ? square(given) : std::sqrt(given);
  }
  Trial trial(model, signal, std::move(amplitudes), signal.weight.copy());
  trial.signal.x = signal.x * (trial.signal.typical() / signal.typical());
  trial.descend_on(LossKind::kSmoothAmplitude, noise_of(model, signal));
  return trial.result(intensities ? Reason::kAmplitudes : Reason::kIntensities, 0);
}

// Noise errs both ways, but a neglected vector only adds light, which shows where the fit is dim.
bool is_too_bright_where_dim(const Signal& signal) {
  constexpr double kDim = 0.3;
  constexpr double kClearMajority = 0.58;
  constexpr Index kSample = 2048;
  const double dim = kDim * whitened_norm(signal);
  double count = 0;
  double brighter = 0;
  for (Index i = 0, step = sampling_step(signal.rows, kSample); i < signal.rows; i += step) {
    if (!signal.is_observed(i) || signal.fitted[i] * signal.geometry->row_gain(i) > dim) continue;
    count += 1;
    brighter += signal.amplitude[i] > signal.fitted[i];
  }
  return brighter > kClearMajority * count;
}

struct MissingVector {
  Vector x;
  bool stands_out;  // from what noise gives under well-spread measurements
};

// What the fit leaves of the intensities is the square of the missing vector's products.
MissingVector missing_vector(const Model& model, Signal& signal) {
  constexpr Index kLanczosSteps = 8;
  constexpr double kClip = 3;
  constexpr double kBeyondNoise = 1.3;  // times the edge of Wigner's semicircle
  const Eigen::ArrayXd left =
      as_vector(signal.amplitude).array().square() - as_vector(signal.fitted).array().square();
  const double size = left.abs().mean();
  Vector weights = ((left - left.mean()) / (kClip * size + 1e-300)).tanh();
  if (!signal.weight.empty()) weights.array() *= as_vector(signal.weight).array();
  Monitor side = signal.monitor.aside(kLanczosSteps);
  const Eigenspace top = leading_eigenspace(signal.refinement.current(), weights.data(), 1,
                                            model.prior.free, 0, side, signal.random.fork());
  const double edge = 2 * std::sqrt(model.op.cols) * weights.norm();
  return {std::sqrt(size) * top.vectors, top.values[0] > kBeyondNoise * edge};
}

std::optional<RivalFit> with_one_more_vector(const Model& model, Signal& signal) {
  constexpr double kEvidentMisfit = 0.15;  // above which the fit's dim rows mean nothing
  constexpr Index kIntensitySteps = 30;
  const Prior& own = model.prior;
  const bool is_imaginary_part = own.rank == 1 && !model.op.complex && !own.rank_is_given;
  if (!is_imaginary_part && !own.rank_is_given) return std::nullopt;
  if (model.constrained() || own.rank >= model.op.cols) return std::nullopt;
  const bool is_suspect = signal.background != 0 || is_too_bright_where_dim(signal);
  if (is_imaginary_part && signal.residual < kEvidentMisfit && !is_suspect) return std::nullopt;
  const MissingVector missing = missing_vector(model, signal);
  if (!missing.stands_out && !is_suspect && signal.geometry == &model.plain) return std::nullopt;
  const Index rank = own.rank + 1;
  const Index symmetries = model.op.complex ? rank * rank : rank * (rank - 1) / 2;
  const Model wider(model.op, model.request, {rank, own.free, symmetries});
  Buffer<double> amplitudes = signal.amplitude.copy();
  // A background that was fitted may be the missing vector's mean light.
  for (Index i = 0; !model.request.background && signal.background != 0 && i < signal.rows; ++i) {
    amplitudes[i] = std::sqrt(std::max(0.0, signal.measured_intensity(model, i)));
  }
  Trial trial(wider, signal, std::move(amplitudes), signal.weight.copy());
  if (trial.signal.census(wider).crowding() > kMostRivalCrowding) return std::nullopt;
  trial.signal.x.resize(wider.size());
  trial.signal.x << signal.x, missing.x;
  trial.signal.residual = signal.residual;
  const double noise = noise_of(model, signal);
  // On amplitudes, a dim row whose sign the fit got wrong is a barrier. Intensities have none.
  trial.descend_on(LossKind::kIntensity, noise, kIntensitySteps);
  trial.descend_on(LossKind::kSmoothAmplitude, noise);
  Vector padded = Vector::Zero(wider.size());
  padded.head(model.size()) = signal.x;
  return trial.result(is_imaginary_part ? Reason::kComplexSignal : Reason::kHigherRank,
                      wider.distance(trial.signal.x, padded));
}

std::optional<RivalFit> without_prior(const Model& model, Signal& signal) {
  if (!model.constrained() && model.prior.free.size() == 0) return std::nullopt;
  const Index rank = model.prior.rank;
  const Model free(model.op, model.request, {rank, {}, model.op.complex ? 1 : rank - 1});
  Trial trial(free, signal, signal.amplitude.copy(), signal.weight.copy());
  if (trial.signal.census(free).crowding() > kMostRivalCrowding) return std::nullopt;
  trial.signal.geometry = &free.plain;
  if (signal.geometry != &model.plain) trial.signal.whiten(free);
  // A real fit can be a saddle of the complex problem.
  start_at_random(free, trial.signal);
  trial.signal.x = signal.x + signal.residual * trial.signal.x;
  trial.descend_on(LossKind::kSmoothAmplitude, noise_of(model, signal));
  return trial.result(Reason::kWrongPrior, model.distance(trial.signal.x, signal.x));
}

}  // namespace

std::vector<RivalFit> fit_rival_models(const Model& model, Signal& signal) {
  std::vector<RivalFit> rivals;
  if (signal.is_exact(model) || signal.census(model).crowding() > kAmpleCrowding) return rivals;
  for (const auto fit : {with_other_power, with_one_more_vector, without_prior}) {
    if (const std::optional<RivalFit> rival = fit(model, signal)) rivals.push_back(*rival);
  }
  return rivals;
}

std::optional<RivalModel> other_centring(const Model& model, const Vector& x) {
  constexpr Index kFewestPairs = 100;  // Fewer random entries may alternate by chance.
  constexpr Index kEnoughPairs = 4096;
  const Masks* masks = masks_of(model.op);
  if (!masks || masks->optics.near_field()) return std::nullopt;
  const auto entries = as_matrix<Complex>(x.data(), model.op.cols, 1).col(0);
  const Index step = sampling_step(model.op.cols, kEnoughPairs);
  double differences = 0;
  double sums = 0;  // the differences of the signal without the alternation
  Index pairs = 0;
  Index stride = model.op.cols;
  for (const Index side : masks->shape) {
    stride /= side;
    for (Index j = 0; j < model.op.cols; j += step) {
      if (j / stride % side == side - 1) continue;
      differences += std::norm(entries[j] - entries[j + stride]);
      sums += std::norm(entries[j] + entries[j + stride]);
      pairs += entries[j] != 0.0;
    }
  }
  if (pairs < kFewestPairs || !(sums < differences)) return std::nullopt;
  return RivalModel{masks->centered ? Reason::kNotCentered : Reason::kCentered,
                    std::sqrt(sums / differences)};
}

}  // namespace ff
