#include "operators/operator.hpp"

#include "kernels/table.hpp"

namespace ff {

Sums Operator::evaluate(const Vector& x, const Loss& loss, Vector* gradient) const {
  if (gradient) gradient->setZero(x.size());
  Column column{x.data(), gradient ? gradient->data() : nullptr, loss};
  sweep({{&column, 1}, x.size() / length()});
  return column.sums;
}

Vector Operator::forward(const Vector& x) const {
  Vector products(x.size() / cols * rows);
  evaluate(x, {.record = products.data(), .stride = rows});
  return products;
}

Vector Operator::adjoint(const Vector& residuals) const {
  Vector result = Vector::Zero(residuals.size() / rows * cols);
  Column column{nullptr, result.data(), {.offset = residuals.data(), .stride = rows}};
  sweep({{&column, 1}, result.size() / length()});
  return result;
}

Sums Operator::apply_loss(const Loss& loss, Vector& products) const {
  return parallel_sum(rows, kVectorGrain / 4, [&](Range range) {
    return kernels().twice.loss(loss, {products.data() + range.begin, rows, products.size() / rows,
                                       range.begin, range.size()});
  });
}

// E |A^H g|^2 for random g with the weights as variances.
Vector Operator::column_energy(const double* weight, Random& random) const {
  constexpr Index kRounds = 4, kRank = 8;
  Vector energy = Vector::Zero(length());
  for (Index round = 0; round < kRounds; ++round) {
    Vector g = random_vector(rows * parts() * kRank, random);
    if (weight)
      g.reshaped(rows, parts() * kRank).array().colwise() *=
          Vector::Map(weight, rows).array().sqrt();
    energy +=
        adjoint(g).reshaped(length(), kRank).rowwise().squaredNorm() / (kRounds * kRank * parts());
  }
  return share_between_parts(std::move(energy));
}

Vector Operator::share_between_parts(Vector energy) const {
  for (Index j = 0; complex && j < cols; ++j)
    energy[2 * j + 1] = energy[2 * j] += energy[2 * j + 1];
  return energy;
}

namespace {

// Transposes each consecutive `height` x `width` matrix.
Vector transpose_each(const Vector& source, Index height, Index width) {
  Vector target(source.size());
  for (Index start = 0; start < source.size(); start += height * width) {
    as_matrix<double>(target.data() + start, width, height) =
        as_matrix<double>(source.data() + start, height, width).transpose();
  }
  return target;
}

}  // namespace

Vector to_planar(Vector interleaved, Index rows, bool complex) {
  if (!complex) return interleaved;
  return transpose_each(interleaved, 2, rows);
}

Vector to_interleaved(Vector planar, Index rows, bool complex) {
  if (!complex) return planar;
  return transpose_each(planar, rows, 2);
}

}  // namespace ff
