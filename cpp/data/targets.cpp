#include "data/targets.hpp"

#include "operators/operator.hpp"

namespace ff {

Targets::Targets(Vector data, Index rows, bool complex)
    : rows(rows), values(to_planar(std::move(data), rows, complex)) {
  constexpr double kRoundedZero = 1e-13;  // what an FFT leaves of a zero
  auto parts = as_matrix<double>(values.data(), rows, complex ? 2 : 1);
  if (values.hasNaN()) {
    weights = 1 - parts.array().isNaN().rowwise().any().cast<double>();
    for (auto part : parts.colwise()) part = (weights.array() > 0).select(part, 0);
  }
  count = weights.size() ? weights.sum() : rows;
  if (const double size = values.stableNorm(); size > 0) {
    unit = size / std::sqrt(count);
    values /= unit;
  }
  informative = (values.array().abs() > kRoundedZero).count();
}

Targets Targets::with(Data data) const {
  Targets other = *this;
  other.values = std::move(data.values);
  other.count = data.weights.sum();
  other.weights = (data.weights.array() == 1).all() ? Vector() : std::move(data.weights);
  other.informative *= other.count / count;
  return other;
}

}  // namespace ff
