#include "problems/implicit/weighted_als.hpp"

#include <cmath>

namespace ff {
namespace {

using Math = Algebra<double>;

constexpr Index kStrip = 96;  // lines that a product takes at a time, to stay in the cache

// A sweep solves each row only roughly, since the other side is about to change.
constexpr int kStepsInASweep = 4;
constexpr float kReductionInASweep = 0.05f;

// A component this weak beside the strongest, or beside the 1 that stands for a click, is gone.
constexpr double kNegligibleShare = 1e-5;

Index product_grain(const PaddedFactors& factors) {
  return ceil_div(1 << 20, factors.width * factors.width + 1);
}

Matrix gram(const PaddedFactors& factors, Index rank) {
  const Index width = factors.width;
  return parallel_sum(factors.count, product_grain(factors), [&](Range range) {
    // Sums in single precision are kept short.
    constexpr Index kStripsInASum = 16;
    Matrix total = Matrix::Zero(rank, rank);
    Eigen::MatrixXf part(width, rank);
    Eigen::MatrixXf partial = Eigen::MatrixXf::Zero(width, rank);
    for (Index first = range.begin, strips = 1; first < range.end; first += kStrip, ++strips) {
      const Index count = std::min(kStrip, range.end - first);
      const float* strip = factors.row(first);
      kernels().padded_product(
          {rank, count, width, strip, 1, width, strip, width, part.data(), width});
      partial += part;
      if (strips % kStripsInASum != 0 && first + count < range.end) continue;
      total += widened(partial.topRows(rank));
      partial.setZero();
      checkpoint();
    }
    return total;
  });
}

// Multiplies each line's factor, as a row, by `map`.
void transform(PaddedFactors& factors, const Matrix& map) {
  PaddedFactors padded(map.rows(), map.cols());
  padded.matrix().topRows(map.cols()) = map.transpose().cast<float>();
  const Index width = padded.width;
  Buffer<float> reshaped(width == factors.width ? 0 : factors.count * width);
  float* out = width == factors.width ? factors.row(0) : reshaped.data();
  parallel_ranges(factors.count, product_grain(factors), [&](Range range) {
    Buffer<float> strip(kStrip * width);
    for (Index first = range.begin; first < range.end; first += kStrip) {
      const Index count = std::min(kStrip, range.end - first);
      kernels().padded_product({count, map.rows(), width, factors.row(first), factors.width, 1,
                                padded.row(0), width, strip.data(), width});
      std::copy_n(strip.data(), count * width, out + first * width);
      checkpoint();
    }
  });
  if (width == factors.width) return;
  factors.values = std::move(reshaped);
  factors.width = width;
}

// Runs the kernel on all lines, given the diagonal Gram matrix of the other side. Returns the loss
// of their cells and factors.
double solve_lines(const Lines& lines, PaddedFactors& own, const PaddedFactors& other,
                   const Vector& gram_diagonal, const Weighting& weighting, WeightedRows problem) {
  Eigen::VectorXf diagonal = Eigen::VectorXf::Ones(own.width);
  diagonal.head(gram_diagonal.size()) =
      (gram_diagonal.array() + weighting.regularization).cast<float>();
  problem.width = own.width;
  problem.others = other.row(0);
  problem.diagonal = diagonal.data();
  problem.confidence = weighting.confidence;
  Vector losses = Vector::Zero(lines.count);  // each task's at its first line, to be added in order
  lines.in_parallel(10 + own.width / 3.0, 200 + own.width, [&](Range range) {
    WeightedRows part = problem;
    part.factors = own.row(range.begin);
    losses[range.begin] = kernels().solve_weighted_rows(lines.view(range), part);
  });
  return losses.sum();
}

Matrix by_rows(const PaddedFactors& factors, Index rank) {
  return widened(factors.matrix().topRows(rank).transpose());
}

}  // namespace

PaddedFactors::PaddedFactors(Index count, Index rank)
    : count(count), width(round_up(std::max<Index>(rank, 1), kPadding)), values(count * width, 0) {}

PaddedFactors PaddedFactors::copy() const {
  PaddedFactors result(0, width);
  result.count = count;
  result.values = values.copy();
  return result;
}

WeightedAls WeightedAls::copy() const {
  WeightedAls result(0, 0);
  result.users_ = users_.copy();
  result.items_ = items_.copy();
  result.values_ = values_;
  return result;
}

Factors WeightedAls::estimate() const {
  return Factors::of<double>(by_rows(users_, rank()), by_rows(items_, rank()));
}

void WeightedAls::resize(Index wanted, double value, Random& random) {
  const Index old = rank();
  if (wanted == old) return;
  const Matrix keep = Matrix::Identity(old, wanted);
  transform(users_, keep);
  transform(items_, keep);
  values_.conservativeResizeLike(Vector::Constant(wanted, value));
  if (wanted < old) return;

  for (Index item = 0; item < items_.count; ++item) {
    random.fill_normal(items_.row(item) + old, wanted - old, std::sqrt(value / items_.count));
  }
  // The new columns are not quite orthogonal to the others, or to each other.
  const Math::Eigenpairs pairs = Math::hermitian_eigen(gram(items_, wanted));
  transform(users_, pairs.vectors);
  transform(items_, pairs.vectors);
  values_ = pairs.values.cwiseMax(square(kNegligibleShare) * pairs.values[0]);
}

double WeightedAls::sweep(const Clicks& clicks, const Weighting& weighting, double relaxation) {
  update(clicks.users, users_, items_, weighting, relaxation);
  balance(users_, items_);
  const double loss = update(clicks.items, items_, users_, weighting, relaxation);
  balance(items_, users_);
  return loss;
}

double WeightedAls::update(const ClickLines& lines, PaddedFactors& own, const PaddedFactors& other,
                           const Weighting& weighting, double relaxation) const {
  WeightedRows problem{};
  problem.most_steps = kStepsInASweep;
  problem.reduction = kReductionInASweep;
  problem.relaxation = relaxation;
  return solve_lines(lines.lines, own, other, values_, weighting, problem) +
         weighting.regularization * values_.sum();
}

// With D the other side's Gram matrix and G the updated side's, D^1/2 G D^1/2 = Q S^2 Q^T gives the
// singular values S of the product.
void WeightedAls::balance(PaddedFactors& updated, PaddedFactors& other) {
  if (rank() == 0) return;
  const Vector root = values_.cwiseSqrt();
  const Math::Eigenpairs pairs =
      Math::hermitian_eigen(root.asDiagonal() * gram(updated, rank()) * root.asDiagonal());
  const double floor = square(kNegligibleShare) * std::max(1.0, pairs.values[0]);
  const Index kept = (pairs.values.array() > floor).count();
  values_ = pairs.values.head(kept).cwiseSqrt();
  const Vector new_root = values_.cwiseSqrt();
  const auto rotation = pairs.vectors.leftCols(kept);
  transform(updated, root.asDiagonal() * rotation * new_root.cwiseInverse().asDiagonal());
  transform(other, root.cwiseInverse().asDiagonal() * rotation * new_root.asDiagonal());
}

FoldedUsers fold_in_users(const ClickLines& lines, const Matrix& items,
                          const Weighting& weighting) {
  const Index rank = items.cols();
  PaddedFactors fixed(items.rows(), rank);
  PaddedFactors users(lines.lines.count, rank);
  fixed.matrix().topRows(rank) = items.transpose().cast<float>();
  // The columns of a fit are orthogonal. Those that are zero need any positive diagonal.
  const Vector energies = items.colwise().squaredNorm();
  const Vector diagonal = (energies.array() > 0).select(energies, 1);

  WeightedRows problem{};
  problem.most_steps = 2 * rank;  // twice what exact arithmetic would need
  problem.reduction = square(kRounding<float>);
  problem.relaxation = 1;
  const double loss = solve_lines(lines.lines, users, fixed, diagonal, weighting, problem);
  return {by_rows(users, rank), loss};
}

}  // namespace ff
