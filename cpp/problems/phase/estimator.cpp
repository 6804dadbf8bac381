#include "problems/phase/estimator.hpp"

#include "operators/masks.hpp"
#include "problems/phase/finish.hpp"
#include "problems/phase/global_search.hpp"
#include "problems/phase/kaczmarz.hpp"
#include "problems/phase/outliers.hpp"
#include "problems/phase/rivals.hpp"
#include "problems/phase/speckle.hpp"
#include "problems/phase/starts.hpp"

namespace ff {
namespace {

// What the first signal of a batch shows of A holds for one that has this share of the rows.
constexpr double kMostRows = 0.8;
// Roots of noisy intensities are biased, by up to this share of the squared misfit. More rows do
// not average that away.
constexpr double kBias = 0.25;

double work_of(const Model& model) {
  constexpr double kTransformWork = 100;  // multiplications that a row of an FFT takes as long as
  const bool is_fast = model.plain.isometric || !model.op.has_rows();
  return model.op.rows * (is_fast ? kTransformWork * model.prior.rank : model.size());
}

}  // namespace

PhaseEstimator::PhaseEstimator(const Model& model, Signal& signal)
    : Estimator(signal.monitor, signal.random.fork(), model.op.precision, work_of(model)),
      model_(model),
      signal_(signal) {}

Data PhaseEstimator::data() const {
  return {as_vector(signal_.amplitude),
          signal_.weight.empty() ? Vector::Ones(signal_.rows) : as_vector(signal_.weight)};
}

Vector PhaseEstimator::predict(const Vector& x) {
  const bool is_rough = is_too_rough(signal_, x, kPredictionMisfit, true);
  if (is_rough || signal_.fitted.empty() || signal_.x != x) {
    signal_.x = x;
    if (is_rough) sharpen_together({&signal_});
    measure(model_, {&signal_});
  }
  return as_vector(signal_.fitted);
}

std::unique_ptr<Estimator> PhaseEstimator::with_data(Data data, Monitor& side) {
  const bool is_whole = (data.weights.array() == 1).all();
  auto copy = std::make_unique<Signal>(signal_, as_buffer(data.values),
                                       is_whole ? Buffer<double>() : as_buffer(data.weights), side);
  auto estimator = std::make_unique<PhaseEstimator>(model_, *copy);
  estimator->owned_ = std::move(copy);
  return estimator;
}

std::vector<StartRule> PhaseEstimator::starts() {
  const Model& model = model_;
  Signal& signal = signal_;
  const auto from = [&](auto start) {
    return [&, start](int time) {
      // Bright rows may be outliers, or may be all that the data have to say.
      if (time % 2 == 0) {
        set_aside_bright(model, signal);
      } else {
        signal.set_weight(signal.observed.copy());
      }
      start(time);
      if (model.prior.sparsity == 0) smooth(model, {&signal});
      descend_and_finish(model, {&signal});
      return signal.minimum(model);
    };
  };
  const auto at_random = [&](int) {
    start_at_random(model, signal);
    if (model.constrained()) smooth(model, {&signal}, true);
    if (model.prior.nonnegative && signal.x.sum() < 0) signal.x = -signal.x;
  };
  const auto spectrally = [&](int) { start_spectrally(model, {&signal}); };
  const auto at_plane_wave = [&](int) { start_at_plane_wave(model, signal); };
  const auto at_spike = [&](int time) { start_at_spike(model, signal, time == 1); };
  const auto sparsely = [&](int time) { start_sparse(model, signal, time); };
  const auto globally = [&](int time) { search_globally(model, signal, time); };

  constexpr int kAny = StartRule::kAnyNumber;
  const bool free = !model.constrained();
  const bool may_be_spike = has_low_contrast(model, signal) ||
                            (signal.x.size() && has_dominant_entries(model, signal, signal.x));
  const bool is_hologram = is_near_plane_wave(model, signal);
  return {{"plane wave", is_hologram, 1, from(at_plane_wave)},
          {"spectral", free, 2, from(spectrally)},
          {"sparse", model.prior.sparsity > 0, kAny, from(sparsely)},
          {"spike", free && may_be_spike, 2, from(at_spike)},
          {"plane wave", free && !is_hologram && model.prior.rank == 1, 1, from(at_plane_wave)},
          {"global", free && signal.is_scarce(model), kAny, from(globally)},
          {"random", model.prior.sparsity == 0 || model.plain.isometric, kAny, from(at_random)}};
}

Outcome PhaseEstimator::refit(Vector& x, const Effort& effort) {
  signal_.x = std::move(x);
  Stage stage{.effort = effort};
  if (effort.finished) {
    stage.effort.finished = [&](const Vector& now, const Value& value) {
      return effort.finished(now, {square(value.residual), value.residual});
    };
  }
  descend(model_, {&signal_}, stage);
  if (!effort.finished) apply_noise_model(model_, {&signal_}, effort);
  x = signal_.x;
  return {{square(signal_.residual), signal_.residual}, signal_.settled};
}

Minimum PhaseEstimator::minimize_from(Vector start) {
  signal_.x = std::move(start);
  descend_and_finish(model_, {&signal_});
  return signal_.minimum(model_);
}

Stability PhaseEstimator::probe(const Minimum& fit) {
  if (model_.identifies_signals && signal_.mass >= kMostRows * signal_.rows) return {true};
  if (model_.request.method.automatic() && kaczmarz_suits(model_, signal_)) {
    if (returns_by_kaczmarz(model_, signal_)) return {true};
    // Where whitening is still to come, L-BFGS would only be slow too.
    if (!signal_.is_whitened(model_)) return {};
  }
  return Estimator::probe(fit);
}

void PhaseEstimator::adopt(const Minimum& minimum) {
  if (signal_.x == minimum.x && are_equal(as_buffer(minimum.weights), signal_.weight)) return;
  signal_.restore(minimum);
  measure(model_, {&signal_});
}

bool PhaseEstimator::is_typical(const Minimum& minimum) {
  if (has_dominant_entries(model_, signal_, minimum.x)) return false;
  // One pattern has a twin image, and shallow minima that mix the two.
  const Masks* masks = masks_of(model_.op);
  if (masks && masks->count == 1) return false;
  // The hologram of a weak object is nearly linear in it.
  if (masks && masks->optics.near_field() && is_near_plane_wave(model_, signal_)) return true;
  return is_exact(minimum) ||
         (!has_low_contrast(model_, signal_) && dominant_rows(model_, signal_).empty());
}

// A spike in any place at all explains data that are nearly flat.
double PhaseEstimator::contrast(const Minimum& minimum) {
  if (!has_dominant_entries(model_, signal_, minimum.x)) return 1;
  const Data seen = data();
  return signal_.relative((seen.values - baseline()).cwiseAbs2().dot(seen.weights));
}

std::optional<double> PhaseEstimator::textbook_error(const Minimum& minimum) {
  const Geometry& geometry = *signal_.geometry;
  const double misfit = minimum.misfit();
  const double even = std::max(minimum.census.error(misfit), is_exact(minimum) ? misfit : 0);
  // An amplitude sees one of a row's real components, and loses some more of a large error.
  const double error = even * (1 + misfit / 2) * std::sqrt(model_.width()) *
                       geometry.cost_of_uneven_rows(minimum.census.unknowns) *
                       geometry.amplification(minimum.x);
  return std::hypot(error, kBias * square(misfit));
}

std::vector<Vector> PhaseEstimator::rivals(const Vector& x) {
  return near_symmetries(model_, signal_, x);
}

Vector PhaseEstimator::perturbed(const Vector& x, double size) {
  start_at_random(model_, signal_);
  Vector step = std::move(signal_.x);
  if (model_.prior.sparsity > 0) step = (x.array() != 0).select(step * (norm(x) / norm(step)), 0);
  signal_.x = x + size * step;
  return signal_.x;
}

Vector PhaseEstimator::baseline() { return row_levels(model_, signal_); }

}  // namespace ff
