#include "problems/completion/variational.hpp"

#include <cmath>

namespace ff {
namespace {

// Squared singular values are resolved down to this share of the largest.
constexpr double kResolvedSquare = 1e-12;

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

// The sine of the angle between a factor and the span of the others, squared, below which a change
// of basis is due. The normal equations then keep all but so many digits.
constexpr double kMostSkew = 1e-4;
// The regressions find the squared error as a difference of sums, good to about this for each
// entry.
constexpr double kErrorRounding = 1e-14;
// Beyond this, over-relaxation gains little on entries at random places, and loses on others.
constexpr double kMostRelaxation = 1.6;
// Lines with fewer entries for each unknown are too short to be like the others, and may hold this
// share of all entries before each line's own covariance is needed.
constexpr Index kUsualEntries = 3;
constexpr double kFewInShortLines = 0.01;
// The leap in the noise counts on at most this share of the entries being used up.
constexpr double kMostUsed = 0.7;
// Noise is uneven if some line's weight would be below this.
constexpr double kEvenWeight = 0.8;

// map C map^T, for each packed C.
Matrix congruent_covariances(const Matrix& covariances, const Matrix& map) {
  using Math = Algebra<double>;
  Matrix result(triangle(map.rows()), covariances.cols());
  parallel_ranges(result.cols(), ceil_div(kVectorGrain, 100 + map.size()), [&](Range range) {
    for (Index line = range.begin; line < range.end; ++line) {
      const Matrix half =
          Math::times(map, unpack_symmetric(covariances.col(line).data(), map.cols()));
      result.col(line) = pack_symmetric(Math::times(map, Matrix(half.transpose())));
      if (line % 64 == 0) checkpoint();
    }
  });
  return result;
}

template <class Dense>
bool is_skewed(const Dense& root) {
  return (root.diagonal().cwiseAbs2().array() < kMostSkew * root.rowwise().squaredNorm().array())
      .any();
}

}  // namespace

Variational::Variational(const Samples& samples, bool row_offsets, bool col_offsets)
    : layout{0, samples.rows.parts(), row_offsets || col_offsets}, samples_(&samples) {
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
    side.means =
        line_means(layout, factor, side.uses_offset ? offset : Vector(), lines.count, conjugate);
    side.covariances.resize(0, 0);
    side.is_at_optimum = false;
    if (side.trend) {
      side.trend->clear(layout.size());
      side.prior_mean.setZero(layout.size());
      side.tiers.clear();
    }
    side.take_moments(lines);
    side.learn_prior(lines);
    side.prior_covariance.diagonal().array() +=
        kPriorMargin * ((side.scatter.diagonal() + side.mean.cwiseAbs2()).array() + noise);
  };
  fill(rows, samples_->rows, factors.left, factors.row_offset, false);
  fill(cols, samples_->cols, factors.right, factors.col_offset, true);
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
  const Index old = layout.factor_size();
  const Index added = count * layout.parts;
  const Index offset = layout.size() - old;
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
  const Dense core = Math::times(Dense(row_root.transpose()), col_root);
  const bool needs_new_basis = is_skewed(row_root) || is_skewed(col_root);
  // Eigenvalues are far quicker than singular values, but resolve only half the digits.
  const Vector squares = Math::hermitian_eigen(Math::inner(core, core)).values;
  weakest = squares[rank - 1];
  if (!needs_new_basis && weakest > floor + kResolvedSquare * squares[0]) return 0;
  const auto svd = Math::svd(core);
  const Index kept = (svd.values.array().square() > floor).count();
  weakest = kept ? square(svd.values[kept - 1]) : INFINITY;
  if (kept == rank && !needs_new_basis) return 0;

  // u . w = (u^T col_root V) S^-1 (U^H row_root^T w), which the new factors share equally.
  const Vector balance = svd.values.head(kept).cwiseSqrt().cwiseInverse();
  const Dense row_map =
      (Math::times(col_root, svd.right.leftCols(kept)) * balance.asDiagonal()).transpose();
  const Dense col_map =
      (Math::times(Dense(row_root.conjugate()), svd.left.leftCols(kept)) * balance.asDiagonal())
          .adjoint();
  const Dense row_centre = centre(rows, cols);
  const Dense col_centre = centre(cols, rows);
  const auto apply = [&](Side& side, const Dense& factor_map, const Dense& own_centre,
                         const Dense& other_centre, bool keeps_constant) {
    Dense map = Dense::Zero(kept + layout.has_offset, rank + layout.has_offset);
    Dense shift = Dense::Zero(map.rows(), 1);
    map.topLeftCorner(kept, rank) = factor_map;
    shift.topRows(kept) = -Math::times(factor_map, own_centre);
    if (layout.has_offset) {
      map.row(kept) << other_centre.transpose(), 1;
      if (!keeps_constant) shift(kept, 0) = -own_centre.cwiseProduct(other_centre).sum();
    }
    const Matrix real_map = as_real_map<Scalar>(map);
    // The next sweep begins with the columns' covariances. If lines are unlike each other, the
    // usual one in their place would be a jolt that can kill a weak component.
    Matrix covariances;
    if (&side == &cols && cheapest_spread() == Spread::kOwn) {
      covariances = congruent_covariances(side.covariances, real_map);
    }
    side.transform(real_map, flatten(shift));
    side.covariances = std::move(covariances);
  };
  apply(rows, row_map, row_centre, col_centre, false);
  apply(cols, col_map, col_centre, row_centre, true);
  layout.rank = kept;
  return rank - kept;
}

void Variational::update(Side& side, Spread spread, double relaxation, Matrix* gradients,
                         bool allows_single) {
  auto& classes = classes_[&side == &rows];
  if (spread == Spread::kByLength && !classes) {
    classes = std::make_shared<LengthClasses>(lines_of(other(side)), lines_of(side));
  }
  update_side(layout, lines_of(side), side, other(side), noise, spread, relaxation, gradients,
              {allows_single, classes.get()});
  side.take_moments(lines_of(side));
}

double Variational::measure(const Side& side) {
  const double size = samples_->size();
  squared_error = side.scores.row(kSquaredError).dot(side.weights);
  variance = side.scores.row(kVariance).dot(side.weights);
  error_is_exact = squared_error <= kErrorRounding * size;
  if (error_is_exact) squared_error = exact_squared_error();

  free_energy = ((squared_error + variance) / noise + size * std::log(noise)) / 2;
  for (const Side* each : {&rows, &cols}) {
    const Lines& lines = lines_of(*each);
    free_energy += each->divergence(lines);
    if (each->weights.isOnes(0)) continue;
    free_energy -= layout.parts * lines.counts().dot(each->weights.array().log().matrix()) / 2;
  }
  return error_is_exact;
}

double Variational::sweep(Spread spread, double relaxation, bool allows_single) {
  update(rows, spread, relaxation, nullptr, allows_single);
  update(cols, spread, relaxation, nullptr, allows_single);
  change = rows.scores.row(kChange).dot(rows.weights) + cols.scores.row(kChange).dot(cols.weights);
  return 2 + measure(cols);
}

// The rows' covariances, which take the most room, follow from the rest.
Variational::Mark Variational::mark() const { return {cols, rows.means, squared_error}; }

double Variational::return_to(const Mark& mark, double safe_noise) {
  cols = mark.cols;
  rows.means = mark.row_means;
  noise = safe_noise;
  update(rows, Spread::kOwn);
  update(cols, Spread::kOwn, 0);
  change = INFINITY;
  return 2 + measure(cols);
}

// A sweep is block Gauss-Seidel on two blocks, so Young's formula applies. The cosine between the
// blocks is that of two random subspaces holding these shares of the entries.
double Variational::best_relaxation() const {
  if (has_trend()) return 1;  // Slopes are learnt only from means at their optimum.
  const double each = layout.size() / samples_->size();
  const double a = std::min(0.5, each * rows.count());
  const double b = std::min(0.5, each * cols.count());
  const double cosine = std::sqrt(a * (1 - b)) + std::sqrt(b * (1 - a));
  return std::min(kMostRelaxation, 2 / (1 + std::sqrt(std::max(0.0, 1 - square(cosine)))));
}

Spread Variational::cheapest_spread() const {
  Index in_short_lines = 0;
  for (const Lines* lines : {&samples_->rows, &samples_->cols}) {
    for (Index line = 0; line < lines->count; ++line) {
      const Index count = lines->entries_of(line);
      if (count * layout.parts < kUsualEntries * layout.size()) in_short_lines += count;
    }
  }
  return in_short_lines > kFewInShortLines * samples_->rows.entries() ? Spread::kOwn
                                                                      : Spread::kUsual;
}

double Variational::learn_priors() {
  double rise = 0;
  for (Side* side : {&rows, &cols}) {
    const Lines& lines = lines_of(*side);
    if (side->trend) rise -= side->divergence(lines);
    side->learn_prior(lines);
    if (!side->trend) continue;
    side->refresh_precision();
    side->take_residuals(lines);
    rise += side->divergence(lines);
  }
  return std::max(0.0, rise);
}

double Variational::expected_noise() const { return (squared_error + variance) / samples_->size(); }

// The variance in the expected noise is itself the noise times a number of parameters. Solving for
// the fixed point gets there far sooner than iterating would.
double Variational::likely_noise() const {
  const double used = std::min(parameters(), kMostUsed * samples_->size());
  return (squared_error + variance - used * noise) / (samples_->size() - used);
}

void Variational::learn_weights(Side& side) {
  const ChiSquares misfits = side.misfits(lines_of(side), noise);
  side.levels = NoiseLevels::among(misfits);
  // Both sides see the same misfits, so each goes half the way.
  side.weights = side.weights.cwiseProduct(side.levels.weights(misfits)).cwiseSqrt();
}

bool Variational::has_uneven_noise() const {
  for (const Side* side : {&rows, &cols}) {
    const ChiSquares misfits = side->misfits(lines_of(*side), noise);
    if (NoiseLevels::among(misfits).weights(misfits).minCoeff() < kEvenWeight) return true;
    // A chi-square exceeds this with a chance below exp(-8) (Laurent and Massart, Ann. Statist.
    // 28).
    const Eigen::ArrayXd counts = lines_of(*side).counts() * layout.parts;
    if ((misfits.sums.array() > counts + 8 * counts.sqrt() + 16).any()) return true;
  }
  return false;
}

double Variational::mean_variance() const {
  double total = 0;
  for (const Side* side : {&rows, &cols}) {
    Side unweighted = other(*side);
    unweighted.weights.setOnes();
    const Matrix gram = Features(layout, unweighted, *side).gram();
    total += gram.cwiseProduct(side->mean_covariance).sum() / unweighted.count();
  }
  return total;
}

}  // namespace ff
