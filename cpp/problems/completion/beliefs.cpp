#include "problems/completion/beliefs.hpp"

#include <cmath>
#include <numeric>

namespace ff {
namespace {

// Covariances that are found from the pattern are held this many numbers at a time.
constexpr Index kBatchNumbers = 1 << 22;

// The priors of a side's lines. Line -1 is one of which nothing is known.
class LinePriors {
 public:
  explicit LinePriors(const Side& side) : trend_(side.trend) {
    using Math = Algebra<double>;
    covariances_.push_back(pack_symmetric(side.prior_covariance));
    for (int tier = 0; trend_ && tier < Trend::kTiers; ++tier) {
      const Matrix covariance = trend_->widened(side.prior_covariance, tier);
      if (tier > 0) covariances_.push_back(pack_symmetric(covariance));
      const Matrix precision = pseudo_inverse(covariance);
      pull_doubts_.push_back(Math::times(precision, Math::times(trend_->doubt, precision)));
    }
  }

  const double* covariance(Index line) const { return covariances_[tier_of(line)].data(); }

  // What the error of a line's shift adds to the variance of an entry. A change in the shift moves
  // the line by its covariance times its prior precision. `regressors` has a padded column for each
  // part of the entry.
  double trend_variance(Index line, const double* covariance, const Matrix& regressors) const {
    if (!trend_ || line < 0) return 0;
    const Matrix& doubt = pull_doubts_[tier_of(line)];
    const Matrix response =
        unpack_symmetric(covariance, doubt.rows()).lazyProduct(regressors.topRows(doubt.rows()));
    return trend_->leverage[line] * doubt.lazyProduct(response).cwiseProduct(response).sum();
  }

 private:
  int tier_of(Index line) const {
    if (!trend_) return 0;
    return line < 0 ? Trend::kTiers - 1 : trend_->tier_of(line);
  }

  const std::optional<Trend>& trend_;
  // By tier.
  std::vector<Vector> covariances_;
  std::vector<Matrix> pull_doubts_;
};

// The variances of entries, for rows whose covariances are at hand.
class EntryReader {
 public:
  EntryReader(const Layout& layout, const FittedSide& rows, const FittedSide& cols)
      : size_(layout.size()),
        rows_(rows),
        cols_(cols),
        of_cols_(layout, cols, rows),
        of_rows_(layout, rows, cols),
        row_prior_(rows),
        col_prior_(cols),
        f_(of_cols_.stride(), layout.parts),
        g_(f_),
        spread_(triangle(size_ + 1)),
        theta_(Vector::Constant(size_ + 1, -1)) {}

  // `own` is the row's covariance, if the side does not hold it.
  EntryVariance read(Index i, Index j, const double* own = nullptr) {
    if (!own) own = covariance(rows_, i, row_prior_);
    of_cols_.write(mean(cols_, j), 1, f_.data());
    of_cols_.write_spread(covariance(cols_, j, col_prior_), 1, spread_.data());
    theta_.head(size_) = Vector::Map(mean(rows_, i), size_);
    double from_row = 0;
    double from_col = 0;
    double from_both = 0;
    for (Index a = 0, e = 0; a <= size_; ++a) {
      for (Index b = 0; b <= a; ++b, ++e) {
        const double times = a == b ? 1 : 2;
        from_col += times * theta_[a] * theta_[b] * spread_[e];
        if (a == size_) continue;
        double product = f_(a, 0) * f_(b, 0);
        if (f_.cols() == 2) product += f_(a, 1) * f_(b, 1);
        from_row += times * own[e] * product;
        from_both += times * own[e] * spread_[e];
      }
    }
    from_row += row_prior_.trend_variance(i, own, f_);
    if (cols_.trend) {
      of_rows_.write(mean(rows_, i), 1, g_.data());
      from_col += col_prior_.trend_variance(j, covariance(cols_, j, col_prior_), g_);
    }
    const double separate = std::max(0.0, from_row + from_col + from_both);
    if (i < 0 || j < 0 || rows_.draws.size() == 0 || cols_.draws.size() == 0) {
      return {separate, separate};
    }
    const double unshared = rows_.draws_are_responses ? from_row : from_col;
    return {separate, std::max(separate, unshared + from_both + mean_square_of_draws(i, j))};
  }

 private:
  static const double* mean(const Side& side, Index line) {
    return line < 0 ? side.prior_mean.data() : side.means.col(line).data();
  }

  static const double* covariance(const FittedSide& side, Index line, const LinePriors& prior) {
    if (line < 0 || side.counts[line] == 0) return prior.covariance(line);
    return side.covariances.col(std::min(line, side.covariances.cols() - 1)).data();
  }

  double mean_square_of_draws(Index i, Index j) {
    of_rows_.write(mean(rows_, i), 1, g_.data());
    double total = 0;
    for (Index first = 0; first < rows_.draws.rows(); first += size_) {
      for (Index part = 0; part < f_.cols(); ++part) {
        total += square(rows_.draws.col(i).segment(first, size_).dot(f_.col(part).head(size_)) +
                        cols_.draws.col(j).segment(first, size_).dot(g_.col(part).head(size_)));
      }
    }
    return total * size_ / rows_.draws.rows();
  }

  const Index size_;
  const FittedSide& rows_;
  const FittedSide& cols_;
  const Features of_cols_;
  const Features of_rows_;
  const LinePriors row_prior_;
  const LinePriors col_prior_;
  Matrix f_;
  Matrix g_;
  Vector spread_;
  Vector theta_;
};

// Of those lines of a side that keeps its pattern. The values of the entries do not matter.
Matrix covariances_from_pattern(const Layout& layout, const FittedSide& side,
                                const FittedSide& other, double noise,
                                const std::vector<Index>& wanted) {
  Lines lines;
  lines.count = std::ssize(wanted);
  lines.complex = layout.parts == 2;
  lines.starts = Buffer<std::int64_t>(lines.count + 1, 0);
  for (Index k = 0; k < lines.count; ++k) {
    lines.starts[k + 1] = lines.starts[k] + side.starts[wanted[k] + 1] - side.starts[wanted[k]];
  }
  lines.others = Buffer<std::int32_t>(lines.entries());
  lines.values = Buffer<char>(lines.entries() * layout.parts * sizeof(double), 0);
  for (Index k = 0; k < lines.count; ++k) {
    std::copy_n(side.others.data() + side.starts[wanted[k]], lines.entries_of(k),
                lines.others.data() + lines.starts[k]);
  }
  Side found;
  found.uses_offset = side.uses_offset;
  found.means.setZero(layout.size(), lines.count);
  found.weights = side.weights(wanted);
  found.prior_mean = side.prior_mean;
  found.prior_covariance = side.prior_covariance;
  if (side.trend) {
    found.trend.emplace();
    found.trend->explained = side.trend->explained;
    found.trend->unknown = side.trend->unknown(wanted);
    found.trend->shifts = found.means;
  }
  regress_on(other, layout, lines, found, noise);
  return std::move(found.covariances);
}

std::vector<EntryVariance> read_entries(const Beliefs& beliefs, const FittedSide& rows,
                                        const FittedSide& cols, const Index* i, const Index* j,
                                        Index count) {
  const Layout layout = beliefs.layout();
  const Index numbers = triangle(layout.size() + 1);
  std::vector<EntryVariance> result(count);
  const auto read_each = [&](Index first, Index last, const auto& body) {
    parallel_ranges(last - first, ceil_div(kVectorGrain, 4 * numbers), [&](Range range) {
      EntryReader reader(layout, rows, cols);
      for (Index k = first + range.begin; k < first + range.end; ++k) {
        body(reader, k);
        if (k % 256 == 0) checkpoint();
      }
    });
  };
  if (rows.starts.size() == 0) {
    read_each(0, count, [&](EntryReader& reader, Index k) { result[k] = reader.read(i[k], j[k]); });
    return result;
  }
  std::vector<Index> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](Index k) { return i[k]; });
  for (Index first = 0, last = 0; first < count; first = last) {
    std::vector<Index> batch;
    for (; last < count; ++last) {
      const Index row = i[order[last]];
      if (row < 0 || (!batch.empty() && batch.back() == row)) continue;
      if (std::ssize(batch) * numbers > kBatchNumbers) break;
      batch.push_back(row);
    }
    const Matrix own = covariances_from_pattern(layout, rows, cols, beliefs.noise, batch);
    read_each(first, last, [&](EntryReader& reader, Index place) {
      const Index k = order[place];
      const Index slot = std::ranges::lower_bound(batch, i[k]) - batch.begin();
      result[k] = reader.read(i[k], j[k], i[k] < 0 ? nullptr : own.col(slot).data());
    });
  }
  return result;
}

// What one line contributes to the error bars of its entries.
struct LineShare {
  double scale;
  double extra_variance;
  double inflation;
  double noise;

  LineShare(const FittedSide& side, Index line)
      : scale(line < 0 ? side.stranger_scale : side.scale[line]),
        extra_variance(line < 0 ? side.stranger_variance : side.extra_variance[line]),
        inflation(line < 0 ? 1 : side.inflation[line]),
        noise(line < 0 ? 1 : inflation / side.weights[line]) {}
};

}  // namespace

FittedSide::FittedSide(Side side, Vector counts, Index parts)
    : Side(std::move(side)),
      counts(std::move(counts)),
      scale(Vector::Ones(count())),
      centre(Matrix::Zero(parts, count())),
      inflation(Vector::Ones(count())),
      extra_variance(Vector::Zero(count())),
      draws(0, count()),
      stranger_centre(Vector::Zero(parts)) {}

void FittedSide::keep_pattern(const Lines& lines) {
  starts = Eigen::VectorX<std::int64_t>::Map(lines.starts.data(), lines.count + 1);
  others = Eigen::VectorX<std::int32_t>::Map(lines.others.data(), lines.entries());
}

Layout Beliefs::layout() const {
  const bool has_offset = rows.uses_offset || cols.uses_offset;
  const Index parts = cols.centre.rows();
  return {cols.means.rows() / parts - has_offset, parts, has_offset};
}

void regress_on(const FittedSide& other, const Layout& layout, const Lines& lines, Side& side,
                double noise) {
  if (other.covariances.cols() == other.count()) {
    return update_side(layout, lines, side, other, noise, Spread::kOwn);
  }
  Side shared = other;
  shared.usual_covariance = unpack_symmetric(other.covariances.data(), layout.size());
  update_side(layout, lines, side, shared, noise, Spread::kUsual);
}

std::vector<EntryVariance> entry_variances(const Beliefs& b, const Index* i, const Index* j,
                                           Index count) {
  if (b.cols.starts.size() > 0) return read_entries(b, b.cols, b.rows, j, i, count);
  return read_entries(b, b.rows, b.cols, i, j, count);
}

ErrorBars error_bars(const Beliefs& beliefs, const Index* i, const Index* j, Index count) {
  const std::vector<EntryVariance> variances = entry_variances(beliefs, i, j, count);
  const double noise = beliefs.noise * beliefs.layout().parts;
  ErrorBars bars{Vector(count), Vector(count)};
  for (Index k = 0; k < count; ++k) {
    const LineShare row(beliefs.rows, i[k]);
    const LineShare col(beliefs.cols, j[k]);
    const double variance = variances[k].joint * row.inflation * col.inflation +
                            row.extra_variance + col.extra_variance;
    // Components that were not found are part of the noise that was.
    bars.estimate[k] = std::sqrt(variance + beliefs.unseen_variance) * row.scale * col.scale;
    bars.measurement[k] =
        std::sqrt(variance + noise * row.noise * col.noise) * row.scale * col.scale;
  }
  return bars;
}

double fitted_value(const Beliefs& b, Index i, Index j) {
  const Index rank = b.layout().rank;
  double value = b.rows.means.col(i).head(rank).dot(b.cols.means.col(j).head(rank));
  if (b.rows.uses_offset) value += b.rows.means(rank, i);
  if (b.cols.uses_offset) value += b.cols.means(rank, j);
  return (value + b.rows.centre(0, i) + b.cols.centre(0, j)) * b.rows.scale[i] * b.cols.scale[j];
}

Beliefs beliefs_around(const Factors& factors, double noise_std, double share) {
  const Layout layout{factors.rank, factors.parts(), false};
  const auto peak = [](const Vector& factor) {
    return factor.any() ? factor.cwiseAbs().maxCoeff() : 1.0;
  };
  const double unit = peak(factors.left) * peak(factors.right);
  const auto side_of = [&](const Vector& factor, Index count, bool conjugate) {
    Side side;
    side.means = line_means(layout, factor / peak(factor), {}, count, conjugate);
    side.weights.setOnes(count);
    side.prior_mean = side.means.rowwise().mean();
    const Matrix centred = (side.means.colwise() - side.prior_mean).transpose();
    side.prior_covariance = Algebra<double>::inner(centred, centred) / count;
    side.prior_covariance.diagonal().array() +=
        kPriorMargin * side.means.array().square().rowwise().mean() + 1e-30;
    return FittedSide(std::move(side), Vector::Ones(count), layout.parts);
  };
  Beliefs beliefs;
  beliefs.rows = side_of(factors.left, factors.rows, false);
  beliefs.cols = side_of(factors.right, factors.cols, true);
  beliefs.noise = square(std::clamp(noise_std / unit, 1e-15, 1e15)) / layout.parts;
  for (auto [side, other] :
       {std::pair{&beliefs.rows, &beliefs.cols}, std::pair{&beliefs.cols, &beliefs.rows}}) {
    Matrix normal = Features(layout, *other, *side).gram();
    // A component that is lost in the rounding of the others counts as none.
    const auto sizes = normal.diagonal().array();
    normal.diagonal() = (sizes > 1e-15 * normal.trace()).select(sizes, 0).eval();
    side->covariances = pack_symmetric(pseudo_inverse(normal)) * (beliefs.noise / share);
  }
  beliefs.cols.scale *= unit;
  beliefs.cols.stranger_scale = unit;
  return beliefs;
}

}  // namespace ff
