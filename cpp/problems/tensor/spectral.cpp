#include "problems/tensor/spectral.hpp"

#include <cmath>

#include "linalg/algebra.hpp"
#include "problems/tensor/pattern.hpp"

namespace ff {
namespace {

using Math = Algebra<double>;

constexpr int kIterations = 10;  // The sweeps that follow need only a fair overlap.

// Residuals are clipped at this many times their root mean square. Two large ones in one fibre
// would otherwise make an eigenvector of their own.
constexpr double kClip = 2;

struct Member {
  double fibre;  // a number that only the members of one fibre share
  std::int32_t index;
  float value;
};

// Only entries that share a fibre meet off the diagonal.
std::vector<Member> shared_fibres(const Cells& cells, const Vector& residuals, Index axis,
                                  const FibreDraws& draw) {
  const double unit = std::sqrt(residuals.squaredNorm() / cells.count);
  std::vector<Member> members(cells.count);
  for (Index e = 0; e < cells.count; ++e) {
    members[e] = {draw(cells[e], axis),
                  std::int32_t(cells[e][axis] - cells.shape->first_slice(axis)),
                  float(std::clamp(residuals[e] / unit, -kClip, kClip))};
  }
  // The numbers are uniform, so buckets of them are of equal size, and quick to sort.
  const Index buckets = 1 + cells.count / 4096;
  std::vector<std::vector<Member>> by_bucket(buckets);
  for (const Member& member : members) by_bucket[Index(member.fibre * buckets)].push_back(member);
  members.clear();
  for (std::vector<Member>& bucket : by_bucket) {
    std::ranges::stable_sort(bucket, {}, &Member::fibre);
    for (size_t k = 0; k < bucket.size(); ++k) {
      const bool follows = k > 0 && bucket[k - 1].fibre == bucket[k].fibre;
      const bool precedes = k + 1 < bucket.size() && bucket[k + 1].fibre == bucket[k].fibre;
      if (follows || precedes) members.push_back(bucket[k]);
    }
    checkpoint();
  }
  return members;
}

// With a column of x for each index.
Matrix off_diagonal_product(const std::vector<Member>& members, const Matrix& x) {
  Matrix out = Matrix::Zero(x.rows(), x.cols());
  Vector total(x.rows());
  for (size_t first = 0, end = 0; first < members.size(); first = end) {
    total.setZero();
    for (; end < members.size() && members[end].fibre == members[first].fibre; ++end) {
      total += double(members[end].value) * x.col(members[end].index);
    }
    for (size_t k = first; k < end; ++k) {
      const double value = members[k].value;
      out.col(members[k].index) += value * (total - value * x.col(members[k].index));
    }
  }
  return out;
}

}  // namespace

Matrix spectral_directions(const Cells& cells, const Vector& residuals, Index count,
                           Random& random) {
  const TensorShape& shape = *cells.shape;
  const FibreDraws draw(shape, random);
  Matrix directions(count, shape.slices());
  for (Index axis = 0; axis < shape.axes(); ++axis) {
    const Index size = shape.size(axis), width = std::min(count, size);
    const std::vector<Member> members = shared_fibres(cells, residuals, axis, draw);
    Matrix basis = random_vector(size * width, random).reshaped(size, width);
    for (int iteration = 0; iteration < kIterations; ++iteration) {
      basis = off_diagonal_product(members, basis.transpose()).transpose();
      Math::orthonormalize(basis, Matrix(size, 0), random);
      checkpoint();
    }
    const Matrix mixture = random_vector(width * count, random).reshaped(width, count);
    directions.middleCols(shape.first_slice(axis), size) =
        std::sqrt(double(size) / width) * Math::times(basis, mixture).transpose();
  }
  return directions;
}

}  // namespace ff
