#include "problems/phase/signal.hpp"

#include <cmath>
#include <stdexcept>

#include "linalg/algebra.hpp"
#include "operators/whitening.hpp"

namespace ff {
namespace {

constexpr Index kBlock = 2048;          // rows that stay in the cache
constexpr double kMaxAmplitude = 1e25;  // in typical ones; keeps residuals within single precision

// An amplitude that neither a few huge values nor many zeros can move far.
double typical_amplitude(const double* raw, Index rows, bool intensities) {
  constexpr Index kSample = 64;
  constexpr double kShareBelow = 0.7;  // about where speckle has its root mean square
  std::vector<double> sample;
  for (const Index step : {sampling_step(rows, kSample), Index(1)}) {
    for (Index i = 0; i < rows; i += step) {
      if (raw[i] > 0 && raw[i] < INFINITY) sample.push_back(raw[i]);
    }
    if (sample.empty()) continue;
    const double value = quantile(sample, kShareBelow);
    return intensities ? std::sqrt(value) : value;
  }
  return 1;
}

}  // namespace

Model::Model(const Operator& op, const PhaseRequest& request, Prior prior)
    : op(op),
      request(request),
      prior(std::move(prior)),
      plain(plain_geometry(op, this->prior.free)),
      moving(plain.scale.size() ? (plain.scale.array() > 0).count() : op.length()) {}

const Geometry& Model::whitened(Monitor& monitor) const {
  if (!can_be_whitened()) return plain;
  std::call_once(once_, [&] {
    double passes = 0;
    whitened_ = whiten(op, prior.free, true, Random(request.controls.seed + 1), passes);
    monitor.count_passes(passes);
  });
  return *whitened_;
}

void Model::project(Vector& x, Index sparsity) const {
  if (prior.nonnegative) x = x.cwiseMax(0);
  if (sparsity == 0 || sparsity >= op.cols) return;
  Vector power = Vector::Zero(op.cols);
  for (Index r = 0; r < prior.rank; ++r)
    power += as_matrix<double>(&x[r * op.length()], op.parts(), op.cols).colwise().squaredNorm();
  std::vector<Index> order(op.cols);
  for (Index j = 0; j < op.cols; ++j) order[j] = j;
  std::nth_element(order.begin(), order.begin() + sparsity, order.end(),
                   [&](Index a, Index b) { return power[a] > power[b]; });
  for (Index k = sparsity; k < op.cols; ++k) {
    for (Index r = 0; r < prior.rank; ++r)
      x.segment(r * op.length() + order[k] * op.parts(), op.parts()).setZero();
  }
}

double Model::distance(const Vector& x, const Vector& reference) const {
  return with_field(op.complex,
                    [&]<class S>(S) {
                      return Algebra<S>::rotation_distance(
                          as_matrix<S>(x.data(), op.cols, prior.rank),
                          as_matrix<S>(reference.data(), op.cols, prior.rank));
                    }) /
         norm(reference);
}

Signal::Signal(const Model& model, Index index, Monitor& monitor, Random random)
    : raw(model.request.data + index * model.op.rows),
      rows(model.op.rows),
      amplitude(rows),
      geometry(&model.plain),
      refinement(model.op),
      monitor(monitor),
      random(random) {
  const bool intensities = model.request.intensities;
  unit = typical_amplitude(raw, rows, intensities);
  const Index missing = parallel_sum(rows, kVectorGrain, [&](Range range) {
    Index gaps = 0;
    for (Index first = range.begin; first < range.end; first += kBlock) {
      const Index count = std::min(kBlock, range.end - first);
      const auto in = Vector::Map(raw + first, count).array();
      auto out = Vector::Map(&amplitude[first], count).array();
      out = in.max(0);
      if (intensities) out = out.sqrt();
      out = (out * (1 / unit)).min(kMaxAmplitude);
      if ((in * 0).sum() == 0 && (intensities || in.minCoeff() >= 0)) continue;
      for (Index i = first; i < first + count; ++i) {
        if (std::isinf(raw[i]) || (!intensities && raw[i] < 0)) {
          throw std::invalid_argument(
              format("%s holds %g at flat index %td; expected %s, or NaN for a gap",
                     intensities ? "intensity" : "amplitude", raw[i], index * rows + i,
                     intensities ? "finite values" : "finite values of 0 or more"));
        }
        if (!std::isnan(raw[i])) continue;
        amplitude[i] = 0;
        ++gaps;
      }
    }
    return gaps;
  });
  observed_count = rows - missing;
  if (missing) {
    observed = Buffer<double>(rows);
    for (Index i = 0; i < rows; ++i) observed[i] = !std::isnan(raw[i]);
  }
  set_weight(observed.copy());
  if (const double level = model.request.background.value_or(0)) {
    set_background(model, level / unit / unit);
  }
}

Signal::Signal(Signal& other, Buffer<double> amplitudes, Buffer<double> weights, Monitor& side)
    : rows(other.rows),
      amplitude(std::move(amplitudes)),
      observed(weights.copy()),
      geometry(other.geometry),
      refinement(other.refinement.roughened()),
      monitor(side),
      random(other.random.fork()) {
  set_weight(std::move(weights));
  observed_count = std::lround(mass);
}

bool Signal::whiten(const Model& model) {
  if (is_whitened(model)) return false;
  geometry = &model.whitened(monitor);
  refinement = Refinement(model.op, geometry->stretch());
  return true;
}

void Signal::set_background(const Model& model, double level) {
  background = level;
  for (Index i = 0; i < rows; ++i) {
    amplitude[i] =
        is_observed(i) ? std::sqrt(std::max(0.0, measured_intensity(model, i) - level)) : 0;
  }
  intensity_ = {};
  ceiling = INFINITY;
  set_weight(std::move(weight));
}

void Signal::set_weight(Buffer<double> weights) {
  weight = std::move(weights);
  mass = weight.empty() ? rows : Vector::Map(weight.data(), rows).sum();
  energy = parallel_sum(rows, kVectorGrain, [&](Range r) {
    const auto b = Vector::Map(&amplitude[r.begin], r.size());
    return weight.empty() ? b.squaredNorm()
                          : b.cwiseAbs2().dot(Vector::Map(&weight[r.begin], r.size()));
  });
}

double Signal::measured_intensity(const Model& model, Index i) const {
  if (!raw || !is_observed(i)) return square(amplitude[i]);
  const double value = model.request.intensities ? raw[i] / unit / unit : square(raw[i] / unit);
  return std::clamp(value, -square(kMaxAmplitude), square(kMaxAmplitude));
}

const double* Signal::intensity(const Model& model) {
  if (intensity_.empty()) {
    intensity_ = Buffer<double>(rows);
    for (Index i = 0; i < rows; ++i) {
      intensity_[i] = is_observed(i) ? measured_intensity(model, i) - background : 0;
    }
  }
  return intensity_.data();
}

Census Signal::census(const Model& model, const Vector& at) const {
  constexpr double kZero = 1e-7;  // of the largest entry
  double unknowns = model.moving * model.prior.rank;
  if (model.constrained() && at.size()) {
    // Choosing where the zeros are uses up measurements too.
    const double used = (at.array().abs() > kZero * at.cwiseAbs().maxCoeff()).count();
    unknowns = std::min(unknowns, 2 * used + model.prior.symmetries);
  }
  // So does choosing which rows to reject.
  return {mass - (observed_count - mass) / 2, std::max(1.0, unknowns - model.prior.symmetries)};
}

Goal Signal::goal(const Model& model) const {
  const double tol = model.request.controls.tol / (x.size() ? geometry->amplification(x) : 1);
  return census(model).goal(tol, model.op.precision);
}

bool Signal::is_exact(const Model& model) const {
  return residual <= exact_misfit(census(model), model.request.controls.tol, model.op.precision);
}

Minimum Signal::minimum(const Model& model) const {
  // Rejecting rows always lowers the misfit. For a tenth of them, it must do so by a factor of e.
  constexpr double kPriceOfRejecting = 10;
  return {x,
          {{square(residual), residual}, settled},
          census(model),
          as_vector(weight),
          std::exp(kPriceOfRejecting * (1 - mass / observed_count))};
}

void Signal::restore(const Minimum& minimum) {
  x = minimum.x;
  settled = minimum.outcome.settled;
  set_weight(as_buffer(minimum.weights));
}

Vector Signal::in_user_units(const Model& model, const Vector& estimate) const {
  return estimate * (unit * model.op.gain);
}

bool Signal::step(const Model& model) {
  return monitor.step(residual, [&] { return std::vector{in_user_units(model, x)}; });
}

Buffer<double> as_buffer(const Vector& values) {
  if (values.size() == 0) return {};
  Buffer<double> buffer(values.size());
  std::copy_n(values.data(), values.size(), buffer.data());
  return buffer;
}

}  // namespace ff
