#include "operators/geometry.hpp"

#include <cmath>

namespace ff {
namespace {

Eigen::Map<Matrix> vectors_of(Vector& x, Index length) {
  return as_matrix<double>(x.data(), length, x.size() / length);
}

template <class Apply>
void scale_each(Vector& x, const Vector& scale, const Apply& apply) {
  if (scale.size() == 0) return;
  auto all = vectors_of(x, scale.size());
  parallel_ranges(scale.size(), kVectorGrain, [&](Range r) {
    for (auto one : all.colwise())
      apply(one.segment(r.begin, r.size()).array(), scale.segment(r.begin, r.size()).array());
  });
}

void deflate(Vector& x, const Matrix& directions, const Vector& amounts) {
  for (Index k = 0; k < amounts.size(); ++k) {
    auto all = vectors_of(x, directions.rows());
    for (auto one : all.colwise())
      one += amounts[k] * directions.col(k).dot(one) * directions.col(k);
  }
}

template <class Apply>
void with_factor(Vector& x, const Matrix& factor, const Apply& apply) {
  if (factor.size() == 0) return;
  auto all = vectors_of(x, factor.rows());
  for (auto one : all.colwise()) apply(one, factor.triangularView<Eigen::Lower>());
}

}  // namespace

void Geometry::to_signal(Vector& z) const {
  with_factor(z, factor, [](auto one, const auto& lower) { lower.transpose().solveInPlace(one); });
  deflate(z, directions, shrink);
  scale_each(z, scale, [](auto one, auto s) { one *= s; });
}

void Geometry::to_whitened(Vector& x) const {
  scale_each(x, scale, [](auto one, auto s) { one = (s > 0).select(one / s, 0); });
  deflate(x, directions, -shrink.array() / (1 + shrink.array()));
  with_factor(x, factor,
              [](auto one, const auto& lower) { one = (lower.transpose() * one).eval(); });
}

void Geometry::pull_back(Vector& gradient) const {
  scale_each(gradient, scale, [](auto one, auto s) { one *= s; });
  deflate(gradient, directions, shrink);
  with_factor(gradient, factor, [](auto one, const auto& lower) { lower.solveInPlace(one); });
}

double Geometry::stretch() const {
  if (factor.size() == 0 && scale.size() == 0) return 1;
  const double moving = (scale.array() > 0).count();
  if (factor.size() == 0) return norm(scale) / std::sqrt(moving);
  constexpr int kProbes = 4;
  Random random(0);
  Vector probes = random_vector(kProbes * factor.rows(), random);
  to_signal(probes);
  return probes.norm() / std::sqrt(kProbes * moving);
}

double Geometry::amplification(const Vector& x) const {
  if (is_identity()) return 1;
  Vector z = x;
  to_whitened(z);
  const double ratio = stretch() * norm(z) / norm(x);
  return ratio > 1 ? ratio : 1;
}

// With energies e, the error variance is the t at which the sum of e t / (1 + e t) is `unknowns`.
double Geometry::cost_of_uneven_rows(double unknowns) const {
  const auto inverse = Vector::Map(balance.data(), balance.size()).array();
  if (!uneven || (inverse > 0).count() <= unknowns) return 1;
  const double even = unknowns / (balance.size() - unknowns);
  double t = even;
  for (int step = 0; step < 30; ++step)
    t *= unknowns / (inverse > 0).select(t / (inverse + t), 0).sum();
  return std::sqrt(t / even);
}

void Geometry::set_balance(const double* row_energy, Index rows) {
  const auto energy = Vector::Map(row_energy, rows).array();
  const double mean = energy.mean();
  balance = Buffer<double>(rows);
  Vector::Map(balance.data(), rows) = (energy > 1e-60 * mean).select(mean / energy, 0);
  uneven = (energy - mean).square().mean() > square(kUnevenSpread * mean);
}

void Geometry::set_scale(const Vector& column_energy, const Vector& free, Index rows) {
  scale.resize(column_energy.size());
  parallel_ranges(scale.size(), kVectorGrain / 4, [&](Range r) {
    const auto energy = column_energy.segment(r.begin, r.size()).array();
    scale.segment(r.begin, r.size()) = (energy > 1e-280).select((rows / energy).sqrt(), 0);
  });
  if (free.size()) multiply(scale, scale, free);
}

Geometry plain_geometry(const Operator& op, const Vector& free) {
  Geometry geometry;
  if (!op.row_energy.empty()) geometry.set_balance(op.row_energy.data(), op.rows);
  geometry.isometric = op.diagonal_gram.size() > 0;
  if (geometry.isometric) {
    geometry.set_scale(op.diagonal_gram, free, op.rows);
  } else {
    geometry.scale = free;
  }
  return geometry;
}

}  // namespace ff
