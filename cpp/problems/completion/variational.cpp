#include "problems/completion/variational.hpp"

#include <cmath>

namespace ff {
namespace {

// A complex matrix as it acts on interleaved real parts.
template <class Scalar>
Matrix as_real_map(const MatrixOf<Scalar>& m) {
  if constexpr (kParts<Scalar> == 1) {
    return m;
  } else {
    return Matrix::NullaryExpr(2 * m.rows(), 2 * m.cols(), [&](Index a, Index b) {
      const Complex z = m(a / 2, b / 2);
      return a % 2 == b % 2 ? z.real() : a % 2 ? z.imag() : -z.imag();
    });
  }
}

// E[z z^H] over the first `rank` entries, from the second moments of the real parts.
template <class Scalar>
MatrixOf<Scalar> as_hermitian(const Matrix& m, Index rank) {
  if constexpr (kParts<Scalar> == 1) {
    return m.topLeftCorner(rank, rank);
  } else {
    return MatrixOf<Complex>::NullaryExpr(rank, rank, [&](Index a, Index b) {
      return Complex(m(2 * a, 2 * b) + m(2 * a + 1, 2 * b + 1),
                     m(2 * a + 1, 2 * b) - m(2 * a, 2 * b + 1));
    });
  }
}

// Shrinks the log of each line's noise towards the common one, by the share of their spread that
// chance explains.
Vector likely_weights(const Side& side, const Lines& lines, double noise) {
  Vector levels = Vector::Zero(side.count()), trust = levels;
  for (Index line = 0; line < side.count(); ++line) {
    const double spare = lines.entries_of(line) * lines.parts() -
                         side.scores(kVariance, line) * side.weights[line] / noise;
    if (spare < 3) continue;
    levels[line] =
        std::log(std::max(side.scores(kSquaredError, line) / spare / noise, 1e-8)) + 1 / spare;
    trust[line] = (spare - 1) / 2;  // the inverse variance of the log of a chi-square
  }
  const Vector shares = trust.array() / (trust.array() + 10);
  if ((trust.array() > 0).count() < 2) return Vector::Ones(side.count());
  levels.array() -= shares.dot(levels) / shares.sum();
  const double chance = (1 / (trust.array() + 10) * (trust.array() > 0).cast<double>()).sum();
  const double spread = std::max(0.0, shares.dot(levels.cwiseAbs2()) - 1.3 * chance) / shares.sum();
  return (-levels.array() * spread * trust.array() / (1 + spread * trust.array()))
      .min(9)
      .max(-14)
      .exp();
}

}  // namespace

Variational::Variational(const Samples& samples, bool row_offsets, bool col_offsets)
    : layout{0, samples.rows.parts(), row_offsets || col_offsets}, samples_(samples) {
  rows.uses_offset = row_offsets;
  cols.uses_offset = col_offsets;
  for (auto [side, lines] : {std::pair{&rows, &samples.rows}, std::pair{&cols, &samples.cols}}) {
    side->means = Matrix::Zero(layout.size(), lines->count);
    side->weights = Vector::Ones(lines->count);
    side->take_moments(*lines);
    side->prior_mean = side->mean;
    side->prior_covariance = 0.2 * Matrix::Identity(layout.size(), layout.size());
  }
}

void Variational::adopt(const Factors& factors) {
  layout.rank = factors.rank;
  const auto fill = [&](Side& side, const Lines& lines, const Vector& factor, const Vector& offset,
                        bool conjugate) {
    side.means = Matrix::Zero(layout.size(), lines.count);
    with_field(factors.complex, [&]<class S>(S) {
      auto means = as_matrix<S>(side.means.data(), layout.size() / layout.parts, lines.count);
      means.topRows(layout.rank) =
          as_matrix<S>(factor.data(), lines.count, layout.rank).transpose();
      if (conjugate) means = means.conjugate();
      if (side.uses_offset && offset.size())
        means.bottomRows(1) = as_matrix<S>(offset.data(), 1, lines.count);
    });
    side.covariances.resize(0, 0);
    side.take_moments(lines);
    side.learn_prior();
    // A few lines, or equal ones, say little about how far the next may stray.
    side.prior_covariance.diagonal().array() +=
        1e-3 * (side.scatter.diagonal() + side.mean.cwiseAbs2()).array() + 1e-3 * noise;
  };
  fill(rows, samples_.rows, factors.left, factors.row_offset, false);
  fill(cols, samples_.cols, factors.right, factors.col_offset, true);
}

Factors Variational::estimate() const {
  return with_field(layout.parts == 2, [&]<class S>(S) {
    const auto means = [&](const Side& side) {
      return as_matrix<S>(side.means.data(), layout.size() / layout.parts, side.count());
    };
    Factors factors = Factors::of<S>(means(rows).topRows(layout.rank).transpose(),
                                     means(cols).topRows(layout.rank).adjoint());
    if (rows.uses_offset) factors.row_offset = flatten<S>(means(rows).bottomRows(1));
    if (cols.uses_offset) factors.col_offset = flatten<S>(means(cols).bottomRows(1));
    return factors;
  });
}

void Variational::grow(Index count, double share, Random& random) {
  const Index old = layout.factor_size(), added = count * layout.parts,
              offset = layout.size() - old;
  Matrix map = Matrix::Zero(layout.size() + added, layout.size());
  map.topLeftCorner(old, old).setIdentity();
  map.bottomRightCorner(offset, offset).setIdentity();
  layout.rank += count;
  const double each = std::sqrt(share / added);
  for (Side* side : {&rows, &cols}) {
    side->transform(map, Vector::Zero(map.rows()));
    side->prior_covariance.diagonal().segment(old, added).setConstant(each);
  }
  for (auto theta : cols.means.colwise()) random.fill_normal(&theta[old], added, std::sqrt(each));
}

Index Variational::prune(double floor) {
  return with_field(layout.parts == 2, [&]<class S>(S) { return prune_in<S>(floor); });
}

template <class Scalar>
Index Variational::prune_in(double floor) {
  using Math = Algebra<Scalar>;
  using Dense = MatrixOf<Scalar>;
  const Index rank = layout.rank;
  if (rank == 0) return 0;
  // The mean of a factor belongs in the other side's offsets, if it has any.
  const auto centre = [&](const Side& side, const Side& other) -> Dense {
    return as_matrix<Scalar>(side.mean.data(), rank, 1) * (other.uses_offset ? 1.0 : 0.0);
  };
  const auto second_moment = [&](const Side& side, const Side& other) {
    return as_hermitian<Scalar>(other.uses_offset
                                    ? side.scatter
                                    : side.scatter + side.mean.lazyProduct(side.mean.transpose()),
                                rank);
  };
  const Dense row_root = Math::root(second_moment(rows, cols));
  const Dense col_root = Math::root(second_moment(cols, rows));
  const auto svd = Math::svd(Math::times(Dense(row_root.transpose()), col_root));
  const Index kept = (svd.values.array().square() > floor).count();
  weakest = kept ? square(svd.values[kept - 1]) : INFINITY;
  if (kept == rank) return 0;

  // u . w = (u^T col_root V) S^-1 (U^H row_root^T w), which the new factors share equally.
  const Vector balance = svd.values.head(kept).cwiseSqrt().cwiseInverse();
  const Dense row_map =
      (Math::times(col_root, svd.right.leftCols(kept)) * balance.asDiagonal()).transpose();
  const Dense col_map =
      (Math::times(Dense(row_root.conjugate()), svd.left.leftCols(kept)) * balance.asDiagonal())
          .adjoint();
  const Dense row_centre = centre(rows, cols), col_centre = centre(cols, rows);
  const auto apply = [&](Side& side, const Dense& factor_map, const Dense& own_centre,
                         const Dense& other_centre, bool keeps_constant) {
    Dense map = Dense::Zero(kept + layout.has_offset, rank + layout.has_offset),
          shift = Dense::Zero(map.rows(), 1);
    map.topLeftCorner(kept, rank) = factor_map;
    shift.topRows(kept) = -Math::times(factor_map, own_centre);
    if (layout.has_offset) {
      map.row(kept) << other_centre.transpose(), 1;
      if (!keeps_constant) shift(kept, 0) = -own_centre.cwiseProduct(other_centre).sum();
    }
    side.transform(as_real_map<Scalar>(map), flatten(shift));
  };
  apply(rows, row_map, row_centre, col_centre, false);
  apply(cols, col_map, col_centre, row_centre, true);
  layout.rank = kept;
  return rank - kept;
}

double Variational::sweep(Spread spread, double relaxation) {
  update_side(layout, samples_.rows, rows, cols, noise, spread, relaxation);
  rows.take_moments(samples_.rows);
  update_side(layout, samples_.cols, cols, rows, noise, spread, relaxation);
  cols.take_moments(samples_.cols);
  squared_error = cols.scores.row(kSquaredError).dot(cols.weights);
  variance = cols.scores.row(kVariance).dot(cols.weights);
  change = rows.scores.row(kChange).dot(rows.weights) + cols.scores.row(kChange).dot(cols.weights);
  // The regressions find the error as a difference of sums, good to about this.
  error_is_exact = squared_error <= 1e-14 * samples_.size();
  if (!error_is_exact) return 2;
  squared_error = exact_squared_error();
  return 3;
}

// A sweep is block Gauss-Seidel on two blocks, so Young's formula applies. The cosine between the
// blocks is that of two random subspaces holding these shares of the entries.
double Variational::best_relaxation() const {
  const double each = layout.size() / samples_.size();
  const double a = std::min(0.5, each * samples_.rows.count),
               b = std::min(0.5, each * samples_.cols.count);
  const double cosine = std::sqrt(a * (1 - b)) + std::sqrt(b * (1 - a));
  return std::min(1.6, 2 / (1 + std::sqrt(std::max(0.0, 1 - square(cosine)))));
}

Spread Variational::cheapest_spread() const {
  Index thin = 0;  // entries in lines too short to be like the others
  for (const Lines* lines : {&samples_.rows, &samples_.cols}) {
    for (Index line = 0; line < lines->count; ++line) {
      if (lines->entries_of(line) * layout.parts < 3 * layout.size())
        thin += lines->entries_of(line);
    }
  }
  return thin > 0.01 * samples_.rows.entries() ? Spread::kOwn : Spread::kUsual;
}

void Variational::learn_priors() {
  rows.learn_prior();
  cols.learn_prior();
}

// The fixed point has noise = (squared error + variance) / size, where the variance is itself the
// noise times a number of parameters. Solving for it gets there far sooner than iterating would.
double Variational::likely_noise() const {
  const double parameters = std::min(variance / noise, 0.7 * samples_.size());
  return (squared_error + variance - parameters * noise) / (samples_.size() - parameters);
}

void Variational::learn_weights(bool of_rows_too) {
  // Both sides see the same misfits, so each goes half the way.
  if (of_rows_too)
    rows.weights =
        rows.weights.cwiseProduct(likely_weights(rows, samples_.rows, noise)).cwiseSqrt();
  cols.weights = cols.weights.cwiseProduct(likely_weights(cols, samples_.cols, noise)).cwiseSqrt();
}

bool Variational::has_uneven_noise() const {
  for (auto [side, lines] : {std::pair{&rows, &samples_.rows}, std::pair{&cols, &samples_.cols}}) {
    if (likely_weights(*side, *lines, noise).minCoeff() < 0.8) return true;
    for (Index line = 0; line < side->count(); ++line) {
      const double count = lines->entries_of(line) * layout.parts;
      if (side->scores(kSquaredError, line) > noise * (count + 8 * std::sqrt(count) + 16))
        return true;
    }
  }
  return false;
}

}  // namespace ff
