// Every loss, as a rule for one vector of rows. The arithmetic is double whatever the block holds.
#include <Eigen/Core>

#include "kernels/simd.hpp"
#include "kernels/table.hpp"

namespace ff {
namespace {

using namespace simd;
using V = Vec<double>;
using Lanes = Eigen::Array<double, kLanes<double>, 1>;

constexpr V kZero{};
constexpr double kTiny = 1e-150;  // stands in for a zero divisor

template <class Function>
FF_INLINE V through_eigen(V v, const Function& function) {
  Lanes lanes;
  store(lanes.data(), v);
  lanes = function(lanes);
  return load<double>(lanes.data());
}
FF_INLINE V log(V v) {
  return through_eigen(v, [](const Lanes& lanes) { return lanes.log(); });
}
FF_INLINE V exp(V v) {
  return through_eigen(min(v, broadcast(300.0)), [](const Lanes& lanes) { return lanes.exp(); });
}

// mean - y - y log(mean / y), by its series where the terms would cancel.
FF_INLINE V deviance(V mean, V y) {
  const V safe_y = max(y, broadcast(kTiny)), t = (mean - y) / safe_y;
  const V series = y * t * t * (0.5 - t * (1.0 / 3 - t * 0.25));
  return abs(t) < 1e-4 ? series : mean - y - y * log(mean / safe_y);
}

struct Terms {
  V value, error, slope;
};

// The block's rows with their scales and offsets applied, and the running sums.
template <class T>
struct Rows {
  const Loss loss;
  const Block<T> block;
  V value{}, misfit{};

  FF_INLINE V read(const double* array, Index i, auto lanes) const {
    return load<double>(array + block.first_row + i, lanes);
  }
  FF_INLINE V scale(Index i, auto lanes) const {
    return block.row_scale ? read(block.row_scale, i, lanes) * block.scale : broadcast(block.scale);
  }
  FF_INLINE V product(Index part, Index i, V scale, auto lanes) const {
    const V u = load<double>(block.values + part * block.stride + i, lanes) * scale;
    return loss.offset ? u + read(loss.offset + part * loss.stride, i, lanes) : u;
  }
  FF_INLINE V recorded_product(Index part, Index i, V scale, auto lanes) const {
    const V u = product(part, i, scale, lanes);
    if (loss.record) store(loss.record + part * loss.stride + block.first_row + i, u, lanes);
    return u;
  }
  // Adds the terms to the sums, and returns the weighted slope.
  FF_INLINE V weigh(const Terms& terms, Index i, auto lanes) {
    V weight = loss.weight ? read(loss.weight, i, lanes) : ones<double>(lanes);
    misfit += weight * terms.error * terms.error;
    if (loss.balance) weight *= read(loss.balance, i, lanes);
    value += weight * terms.value;
    return weight * terms.slope;
  }
  FF_INLINE void write(Index part, Index i, V residual, auto lanes) const {
    store(block.values + part * block.stride + i, residual, lanes);
  }
  Sums sums() const { return {sum(value), sum(misfit)}; }
};

// Losses of |u| alone, whose residual is a multiple of u: rule(a^2, a, b, y) gives that slope.
template <class T, class Rule>
Sums radial(const Loss& loss, const Block<T>& block, const Rule& rule) {
  Rows<T> rows{loss, block};
  for_each_vector<double>(block.rows, [&](Index i, auto lanes) FF_INLINE_LAMBDA {
    const V scale = rows.scale(i, lanes);
    V power{};
    for (Index part = 0; part < rows.block.width; ++part) {
      const V u = rows.recorded_product(part, i, scale, lanes);
      power += u * u;
    }
    const V b = rows.read(rows.loss.amplitude, i, lanes);
    const V y = rows.loss.data ? rows.read(rows.loss.data, i, lanes) : kZero;
    const V a = sqrt(power), slope = rows.weigh(rule(power, a, b, y), i, lanes) * scale;
    if (rows.loss.modulus) store(rows.loss.modulus + rows.block.first_row + i, a, lanes);
    for (Index part = 0; part < rows.block.width; ++part) {
      rows.write(part, i, slope * rows.product(part, i, scale, lanes), lanes);
    }
  });
  return rows.sums();
}

// Losses that are a sum over components: the slope of rule(u, y) is the residual itself.
template <class T, class Rule>
Sums separable(const Loss& loss, const Block<T>& block, const Rule& rule) {
  Rows<T> rows{loss, block};
  for (Index part = 0; part < block.width; ++part) {
    for_each_vector<double>(block.rows, [&](Index i, auto lanes) FF_INLINE_LAMBDA {
      const V scale = rows.scale(i, lanes), u = rows.recorded_product(part, i, scale, lanes);
      const V y = rows.loss.data ? rows.read(rows.loss.data + part * loss.stride, i, lanes) : kZero;
      rows.write(part, i, rows.weigh(rule(u, y), i, lanes) * scale, lanes);
    });
  }
  return rows.sums();
}

// The Poisson deviance and its slope, continued as a parabola below `floor`.
FF_INLINE Terms count_terms(V mean, V y, double floor) {
  const V edge = max(mean, broadcast(floor)), below = mean - edge;
  const V slope = 1 - y / edge, bend = max(y, edge) / (edge * edge);
  return {deviance(edge, y) + below * (slope + 0.5 * bend * below), mean - y, slope + bend * below};
}

Terms single_index_terms(const Loss& loss, V u, V y) {
  V mean = u, complement = 1 - u, derivative = broadcast(1.0);
  if (loss.link == Link::kLogistic) {
    const V odds_against = exp(-u);
    mean = 1 / (1 + odds_against);
    complement = odds_against * mean;
    derivative = mean * complement;
  } else if (loss.link == Link::kExp) {
    derivative = mean = exp(u);
    complement = 1 - mean;
  }
  Terms terms{0.5 * (mean - y) * (mean - y), mean - y, mean - y};
  if (loss.likelihood != Likelihood::kGaussian) terms = count_terms(mean, y, loss.constants[0]);
  if (loss.likelihood == Likelihood::kBernoulli) {  // the deviances of successes and failures
    const Terms failures = count_terms(complement, 1 - y, loss.constants[0]);
    terms.value += failures.value;
    terms.slope -= failures.slope;
  }
  terms.slope *= derivative;
  return terms;
}

// The amplitude residual u - b u / a, with the direction of u = 0 taken as 0.
FF_INLINE Terms amplitude_terms(V a, V b) {
  const V error = a - b;
  return {0.5 * error * error, error, a > 0 ? error / a : kZero};
}

template <class T>
Sums apply(const Loss& loss, const Block<T>& block) {
  const double c0 = loss.constants[0], c1 = loss.constants[1], c2 = loss.constants[2];
  switch (loss.kind) {
    case LossKind::kLinear:
      return separable(loss, block,
                       [](V u, V y) { return Terms{0.5 * (u - y) * (u - y), u - y, u - y}; });
    case LossKind::kAmplitude:
      return radial(loss, block, [](V, V a, V b, V) { return amplitude_terms(a, b); });
    case LossKind::kSmoothAmplitude:
      return radial(loss, block, [](V power, V a, V b, V) {
        Terms terms = amplitude_terms(sqrt(power + b * b), std::sqrt(2.0) * b);
        terms.error = a - b;
        return terms;
      });
    case LossKind::kGatedAmplitude:
      return radial(loss, block, [=](V, V a, V b, V) {
        const V error = a - b;
        const auto keep = (a > 0) & (a >= c0 * b) & (abs(error) <= c1);
        return Terms{0.5 * error * error, error, keep ? error / (a + c2 * b) : kZero};
      });
    case LossKind::kIntensity:
      return radial(loss, block, [](V power, V a, V b, V y) {
        return Terms{0.25 * (power - y) * (power - y), a - b, power - y};
      });
    case LossKind::kTruncatedIntensity:
      return radial(loss, block, [=](V power, V a, V b, V y) {
        const V error = power - y;
        const auto keep = (a > 0) & (a >= c0) & (a <= c1) & (abs(error) <= c2 * a);
        return Terms{abs(error), a - b, keep ? 2 * error / power : kZero};
      });
    case LossKind::kPoisson:
      return radial(loss, block, [=](V power, V a, V b, V) {
        return Terms{deviance(power + c0, b * b + c0), a - b, 2 * (a - b) * (a + b) / (power + c0)};
      });
    case LossKind::kSingleIndex:
      return separable(loss, block, [&](V u, V y) { return single_index_terms(loss, u, y); });
  }
  return {};
}

}  // namespace

void add_loss_kernels(Kernels& table) {
  table.in<float>().loss = apply<float>;
  table.in<double>().loss = apply<double>;
}

}  // namespace ff
