#include "operators/split.hpp"

#include <stdexcept>

#include "kernels/table.hpp"

namespace ff {

void SplitOperator::sweep(const Sweep& sweep) const {
  const Index count = std::ssize(sweep.columns);
  const Index in_size = sweep.rank * length();
  const Index out_size = sweep.rank * rows * parts();
  const auto signals = std::make_shared<Vector>(count * in_size);
  Vectors& products = products_.local();
  if (!products || products->size() != count * out_size) {
    products = std::make_shared<Vector>(count * out_size);
  }
  if (sweep.columns[0].x) {
    for (Index c = 0; c < count; ++c) {
      signals->segment(c * in_size, in_size) = gain * Vector::Map(sweep.columns[c].x, in_size);
    }
    multiply(signals, products, false);
  } else {
    products->setZero();
  }
  for (Index c = 0; c < count; ++c) {
    Column& column = sweep.columns[c];
    column.sums = rewrite(column.loss, sweep.rank, products->data() + c * out_size);
  }
  checkpoint();
  if (!sweep.columns[0].out) return;
  multiply(products, signals, true);
  for (Index c = 0; c < count; ++c) {
    Vector::Map(sweep.columns[c].out, in_size) +=
        sweep.columns[c].step * gain * signals->segment(c * in_size, in_size);
  }
}

Sums SplitOperator::rewrite(const Loss& loss, Index rank, double* products) const {
  const auto kernel = complex ? kernels().twice.interleaved_loss : kernels().twice.loss;
  return parallel_sum(rows, kVectorGrain / 4, [&](Range range) {
    return kernel(loss, {products + range.begin * parts(), rows * parts(), rank * parts(),
                         range.begin, range.size()});
  });
}

void SplitOperator::probe_gain() {
  constexpr Index kProbes = 2;
  Random random(0);
  const auto probes = std::make_shared<Vector>(random_vector(kProbes * length(), random));
  const auto products = std::make_shared<Vector>(kProbes * rows * parts());
  const double probe_size = probes->norm();
  multiply(probes, products, false);
  if (!products->allFinite()) {
    throw std::invalid_argument("the operator returned NaN or infinity for a finite vector");
  }
  if (const double size = products->stableNorm(); size > 0) {
    gain = probe_size * std::sqrt(double(rows)) / size;
  }
}

}  // namespace ff
