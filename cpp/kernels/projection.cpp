// The Gauss-Newton matrix of variable projection, applied to a vector or written out.
#include <algorithm>
#include <vector>

#include "kernels/regression.hpp"
#include "kernels/simd.hpp"

namespace ff {
namespace {

using namespace simd;
using V = Vec<double>;
constexpr Index kWidth = kLanes<double>;

// The observations of one row at a time.
class Row {
 public:
  Row(const SparseRows& rows, const Elimination& elimination)
      : size(elimination.size),
        width(round_up(size, kWidth)),
        rows_(rows),
        p_(elimination),
        shift_(rows.complex),
        inverse_(size * width) {}

  void read(Index row) {
    row_ = row;
    columns_ = rows_.columns + rows_.starts[row];
    count = (rows_.starts[row + 1] - rows_.starts[row]) << shift_;
    const double* covariance = p_.covariances + row * triangle(size);
    const double gain = 1 / p_.scores[row * kScores + kRidge];
    for (Index a = 0; a < size; ++a) {
      for (Index b = 0; b <= a; ++b) {
        inverse_[a * width + b] = inverse_[b * width + a] = gain * *covariance++;
      }
    }
  }

  Index column(Index k) const { return columns_[k >> shift_]; }
  Index part(Index k) const { return k & shift_; }
  const double* f(Index k) const {
    return p_.column_features + ((column(k) << shift_) + part(k)) * p_.stride;
  }
  const double* g(Index k) const {
    return p_.row_features + ((row_ << shift_) + part(k)) * p_.stride;
  }

  // out = A^-1 x, padded with zeros.
  void solve(const double* x, double* out) const {
    for (Index b = 0; b < width; b += kWidth) {
      V total{};
      for (Index a = 0; a < size; ++a) total += x[a] * load<double>(&inverse_[a * width + b]);
      store(out + b, total);
    }
  }

  const Index size;
  const Index width;
  Index count = 0;

 private:
  const SparseRows rows_;
  const Elimination p_;
  const int shift_;
  Index row_ = 0;
  const std::int32_t* columns_ = nullptr;
  std::vector<double> inverse_;
};

FF_INLINE double dot(const double* a, const double* b, Index width) {
  V total{};
  for (Index k = 0; k < width; k += kWidth) total += load<double>(a + k) * load<double>(b + k);
  return sum(total);
}

FF_INLINE void add_multiple(double* out, double factor, const double* x, Index size) {
  for_each_vector<double>(size, [&](Index k, auto lanes) FF_INLINE_LAMBDA {
    store(out + k, load<double>(out + k, lanes) + factor * load<double>(x + k, lanes), lanes);
  });
}

void project(const SparseRows& rows, const Elimination& elimination, const Disturbance& d) {
  Row row(rows, elimination);
  const Index width = row.width;
  const Index stride = elimination.stride;
  std::vector<double> changes;
  std::vector<double> pull(width);
  std::vector<double> response(width);
  const double* shocks = d.shocks;
  for (Index i = 0; i < rows.rows; ++i) {
    row.read(i);
    changes.resize(row.count);
    std::ranges::fill(pull, 0.0);
    if (d.responses) std::copy_n(d.responses + i * row.size, row.size, pull.data());
    for (Index k = 0; k < row.count; ++k) {
      changes[k] = dot(row.g(k), d.moves + row.column(k) * stride, width);
      if (shocks) changes[k] += *shocks++;
      add_multiple(pull.data(), changes[k], row.f(k), width);
    }
    row.solve(pull.data(), response.data());
    for (Index k = 0; k < row.count; ++k) {
      const double left = changes[k] - dot(row.f(k), response.data(), width);
      add_multiple(d.sums + row.column(k) * stride, left, row.g(k), width);
    }
    if (d.responses) std::copy_n(response.data(), row.size, d.responses + i * row.size);
  }
}

void project_pairs(const SparseRows& rows, const Elimination& elimination,
                   const ColumnPairs& pairs) {
  Row row(rows, elimination);
  const Index size = row.size;
  const Index area = size * size;
  const Index parts = rows.complex ? 2 : 1;
  std::vector<double> outer(parts * parts * area);  // g g^T, for each pair of parts
  std::vector<double> response(row.width);
  for (Index i = 0; i < rows.rows; ++i) {
    row.read(i);
    for (Index pair = 0; pair < parts * parts; ++pair) {
      const double* left = row.g(pair / parts);
      const double* right = row.g(pair % parts);
      for (Index b = 0; b < size; ++b) {
        for (Index a = 0; a < size; ++a) outer[pair * area + b * size + a] = left[a] * right[b];
      }
    }
    for (Index k = 0; k < row.count; ++k) {
      const Index j = row.column(k);
      if (j % pairs.period != pairs.phase) continue;
      row.solve(row.f(k), response.data());
      for (Index l = 0; l < row.count; ++l) {
        if (row.column(l) > j) continue;
        const double left = (k == l) - dot(row.f(l), response.data(), row.width);
        add_multiple(pairs.blocks + (triangle(j) + row.column(l)) * area, left,
                     &outer[(row.part(k) * parts + row.part(l)) * area], area);
      }
    }
  }
}

}  // namespace

void add_projection_kernels(Kernels& table) {
  table.project = project;
  table.project_pairs = project_pairs;
}

}  // namespace ff
