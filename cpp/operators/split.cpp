#include "operators/split.hpp"

#include <stdexcept>

namespace ff {

void SplitOperator::sweep(const Sweep& sweep) const {
  const Index count = std::ssize(sweep.columns);
  const Index in_size = sweep.rank * length(), out_size = sweep.rank * rows * parts();
  Vector products = Vector::Zero(count * out_size);
  if (sweep.columns[0].x) {
    Vector x(count * in_size);
    for (Index c = 0; c < count; ++c)
      x.segment(c * in_size, in_size) = Vector::Map(sweep.columns[c].x, in_size);
    products = gain * to_planar(product(std::move(x), false), rows, complex);
  }
  for (Index c = 0; c < count; ++c) {
    Vector own = products.segment(c * out_size, out_size);
    sweep.columns[c].sums = apply_loss(sweep.columns[c].loss, own);
    products.segment(c * out_size, out_size) = own;
  }
  checkpoint();
  if (!sweep.columns[0].out) return;
  const Vector totals = product(to_interleaved(std::move(products), rows, complex), true);
  for (Index c = 0; c < count; ++c) {
    Vector::Map(sweep.columns[c].out, in_size) +=
        sweep.columns[c].step * gain * totals.segment(c * in_size, in_size);
  }
}

void SplitOperator::probe_gain() {
  constexpr Index kProbes = 4;
  Random random(0);
  const Vector probes = random_vector(kProbes * length(), random);
  const Vector products = product(probes, false);
  if (!products.allFinite()) {
    throw std::invalid_argument("the operator returned NaN or infinity for a finite vector");
  }
  if (const double size = products.stableNorm(); size > 0)
    gain = probes.norm() * std::sqrt(double(rows)) / size;
}

}  // namespace ff
