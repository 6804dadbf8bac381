#include "operators/split.hpp"

#include <stdexcept>

#include "kernels/table.hpp"

namespace ff {
namespace {

// A product there and back errs by up to this many roundings of its largest entry. A diagonal is of
// use if all its entries are then known to a percent.
constexpr double kGramRounding = 100;
constexpr double kClearOfRounding = 100;

}  // namespace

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

void SplitOperator::probe() {
  Random random(0);
  const auto signal = std::make_shared<Vector>(length());
  Vectors& products = products_.local();
  products = std::make_shared<Vector>(rows * parts());
  double stretch = 0;
  Vector quotients[2];
  for (Vector& quotient : quotients) {
    Vector probe = random_vector(length(), random);
    probe += probe.cwiseSign();  // clear of zero
    *signal = probe;
    multiply(signal, products, false);
    if (!products->allFinite()) {
      throw std::invalid_argument("the operator returned NaN or infinity for a finite vector");
    }
    const double own_stretch = products->stableNorm() / probe.norm();
    if (own_stretch == 0) return;
    stretch = std::hypot(stretch, own_stretch / std::sqrt(std::size(quotients)));
    *products /= own_stretch;
    multiply(products, signal, true);
    quotient = signal->cwiseQuotient(probe) * own_stretch;
  }
  gain = std::sqrt(double(rows)) / stretch;
  // A^H A z / z is the same for two random z only if A^H A is diagonal, as it is for any masks or
  // windows before a unitary transform.
  const double rounding = kGramRounding * precision * quotients[0].maxCoeff();
  const bool is_diagonal = (quotients[0] - quotients[1]).cwiseAbs().maxCoeff() < rounding;
  if (is_diagonal && quotients[0].minCoeff() > kClearOfRounding * rounding) {
    diagonal_gram = share_between_parts(quotients[0] * square(gain) / parts());
  }
}

}  // namespace ff
