#include "problems/phase/signal.hpp"

#include <cmath>
#include <stdexcept>

#include "linalg/algebra.hpp"
#include "operators/whitening.hpp"

namespace ff {
namespace {

constexpr double kMaxAmplitude = 1e25;  // in typical ones; keeps residuals within single precision

// An amplitude that neither a few huge values nor many zeros can move far.
double typical_amplitude(const double* raw, Index rows, bool intensities) {
  std::vector<double> sample;
  for (const Index step : {sampling_step(rows, 64), Index(1)}) {
    for (Index i = 0; i < rows; i += step) {
      if (raw[i] > 0 && raw[i] < INFINITY) sample.push_back(raw[i]);
    }
    if (sample.empty()) continue;
    const double value = quantile(sample, 0.7);
    return intensities ? std::sqrt(value) : value;
  }
  return 1;
}

const Controls kUnreported{.max_iter = std::numeric_limits<Index>::max(), .callback = {}};

}  // namespace

Model::Model(const Operator& op, const PhaseRequest& request, Index rank)
    : op(op),
      request(request),
      rank(rank),
      plain(plain_geometry(op, request.free)),
      moving(plain.scale.size() ? (plain.scale.array() > 0).count() : op.length()) {}

const Geometry& Model::careful(Monitor& monitor) const {
  if (plain.isometric || request.sparsity > 0) return plain;
  std::call_once(once_, [&] {
    double passes = 0;
    careful_ = whiten(op, request.free, true, Random(request.controls.seed + 1), passes);
    monitor.count_passes(passes);
  });
  return *careful_;
}

void Model::project(Vector& x, Index sparsity) const {
  if (request.nonnegative) x = x.cwiseMax(0);
  if (sparsity == 0 || sparsity >= op.cols) return;
  Vector power = Vector::Zero(op.cols);
  for (Index r = 0; r < rank; ++r)
    power += as_matrix<double>(&x[r * op.length()], op.parts(), op.cols).colwise().squaredNorm();
  std::vector<Index> order(op.cols);
  for (Index j = 0; j < op.cols; ++j) order[j] = j;
  std::nth_element(order.begin(), order.begin() + sparsity, order.end(),
                   [&](Index a, Index b) { return power[a] > power[b]; });
  for (Index k = sparsity; k < op.cols; ++k) {
    for (Index r = 0; r < rank; ++r)
      x.segment(r * op.length() + order[k] * op.parts(), op.parts()).setZero();
  }
}

double Model::distance(const Vector& x, const Vector& reference) const {
  return with_field(op.complex,
                    [&]<class S>(S) {
                      return Algebra<S>::rotation_distance(
                          as_matrix<S>(x.data(), op.cols, rank),
                          as_matrix<S>(reference.data(), op.cols, rank));
                    }) /
         norm(reference);
}

Signal::Signal(const Model& model, Index index, Random random)
    : raw(model.request.data + index * model.op.rows),
      rows(model.op.rows),
      amplitude(rows),
      refinement(model.op),
      monitor(model.request.controls),
      random(random) {
  const bool intensities = model.request.intensities;
  unit = typical_amplitude(raw, rows, intensities);
  const Index missing = parallel_sum(rows, kVectorGrain, [&](Range range) {
    Index gaps = 0;
    for (Index first = range.begin; first < range.end; first += 2048) {
      const Index count = std::min<Index>(2048, range.end - first);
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
        if (std::isnan(raw[i])) amplitude[i] = 0, ++gaps;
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
}

Signal::Signal(const Signal& other, Buffer<double> amplitudes, Random random)
    : rows(other.rows),
      amplitude(std::move(amplitudes)),
      observed(other.weight.copy()),
      observed_count(std::lround(other.mass)),
      refinement(other.refinement.roughened()),
      monitor(kUnreported),
      random(random) {
  set_weight(observed.copy());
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

const double* Signal::intensity(const Model& model) {
  if (intensity_.empty()) {
    intensity_ = Buffer<double>(rows);
    for (Index i = 0; i < rows; ++i) {
      const bool negative = raw && model.request.intensities && raw[i] < 0;
      intensity_[i] =
          negative ? std::max(raw[i] / unit / unit, -square(kMaxAmplitude)) : square(amplitude[i]);
    }
  }
  return intensity_.data();
}

Census Signal::census(const Model& model) const {
  double unknowns = model.moving * model.rank;
  if (model.constrained() && x.size()) {
    // Choosing where the zeros are uses up measurements too.
    const double used = (x.array().abs() > 1e-7 * x.cwiseAbs().maxCoeff()).count();
    unknowns = std::min(unknowns, 2 * used + model.request.symmetries);
  }
  const double symmetries = model.rank == model.request.rank ? model.request.symmetries : 1;
  // So does choosing which rows to reject.
  return {mass - (observed_count - mass) / 2, std::max(1.0, unknowns - symmetries)};
}

Goal Signal::goal(const Model& model, double amplification) const {
  return census(model).goal(model.request.controls.tol / amplification, model.op.precision);
}

Vector Signal::in_user_units(const Model& model, const Vector& estimate) const {
  return estimate * (unit * model.op.gain);
}

bool Signal::step(const Model& model, const std::function<Vector()>& estimate) {
  return monitor.step(residual, [&] { return std::vector{in_user_units(model, estimate())}; });
}

}  // namespace ff
