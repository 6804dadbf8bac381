#include "problems/completion/side.hpp"

#include <cmath>

#include "linalg/algebra.hpp"

namespace ff {

namespace {

using Math = Algebra<double>;

// Beside more noise than this, the rounding of covariances in single precision does not count.
constexpr double kSingleNoise = 1e-3;

}  // namespace

template <class Scalar>
MatrixOf<Scalar> pseudo_inverse(const MatrixOf<Scalar>& matrix) {
  const Eigen::ArrayXd diagonal = matrix.diagonal().real();
  const Vector sizes = (diagonal > 0).select(diagonal.rsqrt(), 0);
  MatrixOf<Scalar> correlation = sizes.asDiagonal() * matrix * sizes.asDiagonal();
  correlation.diagonal().setOnes();
  return sizes.asDiagonal() * Algebra<Scalar>::inverse(correlation, 1e-13) * sizes.asDiagonal();
}
template Matrix pseudo_inverse(const Matrix&);
template MatrixOf<Complex> pseudo_inverse(const MatrixOf<Complex>&);

Matrix line_means(const Layout& layout, const Vector& factor, const Vector& offset, Index count,
                  bool conjugate) {
  Matrix result = Matrix::Zero(layout.size(), count);
  with_field(layout.parts == 2, [&]<class S>(S) {
    auto means = as_matrix<S>(result.data(), layout.size() / layout.parts, count);
    means.topRows(layout.rank) = as_matrix<S>(factor.data(), count, layout.rank).transpose();
    if (conjugate) means = means.conjugate();
    if (offset.size()) means.bottomRows(1) = as_matrix<S>(offset.data(), 1, count);
  });
  return result;
}

Vector pack_symmetric(const Matrix& matrix) {
  Vector result(triangle(matrix.rows()));
  for (Index a = 0; a < matrix.rows(); ++a)
    result.segment(triangle(a), a + 1) = matrix.row(a).head(a + 1);
  return result;
}

Matrix unpack_symmetric(const double* values, Index size) {
  return Matrix::NullaryExpr(size, size, [&](Index a, Index b) { return values[packed(a, b)]; });
}

void Side::transform(const Matrix& map, const Vector& shift) {
  const auto congruent = [&](const Matrix& m) {
    return Math::times(Math::times(map, m), Matrix(map.transpose()));
  };
  means = Math::times(map, means).colwise() + shift;
  covariances.resize(0, 0);
  if (trend) trend->transform(map);
  for (Vector* v : {&prior_mean, &mean}) *v = Math::times(map, *v) + shift;
  for (Matrix* m : {&prior_covariance, &scatter, &mean_covariance, &usual_covariance})
    *m = congruent(*m);
}

void Side::take_moments(const Lines& lines) {
  const Index size = means.rows();
  const Index entries = covariances.rows();
  // By line: whether it counts, and its weight in the usual covariance. A line with few entries
  // is unsure along directions that its own entries do not see, which says nothing of the others.
  Matrix shares(count(), 2);
  for (Index line = 0; line < count(); ++line) {
    const Index own = lines.entries_of(line);
    shares(line, 0) = own > 0;
    shares(line, 1) = own * lines.parts() >= 2 * size ? own * weights[line] : 0;
  }
  shares.col(0) /= std::max(1.0, shares.col(0).sum());
  shares.col(1) /= std::max<double>(1, lines.entries());
  mean = Math::times(means, shares.col(0));
  const Matrix sums =
      parallel_sum(count(), ceil_div(kVectorGrain, size * size + 1), [&](Range range) {
        Matrix total = Matrix::Zero(size * size + 2 * entries, 1);
        for (Index first = range.begin; first < range.end; first += 512) {
          const Index width = std::min<Index>(512, range.end - first);
          const Matrix centred = shares.col(0).segment(first, width).cwiseSqrt().asDiagonal() *
                                 (means.middleCols(first, width).colwise() - mean).transpose();
          total.topRows(size * size) += Math::inner(centred, centred).reshaped();
          for (Index k = 0; k < 2 && entries > 0; ++k) {
            Math::add_product(total.middleRows(size * size + k * entries, entries), 1,
                              covariances.middleCols(first, width),
                              shares.col(k).segment(first, width));
          }
        }
        return total;
      });
  scatter = sums.topRows(size * size).reshaped(size, size);
  mean_covariance = usual_covariance = Matrix::Zero(size, size);
  if (entries > 0) {
    mean_covariance = unpack_symmetric(&sums(size * size, 0), size);
    usual_covariance = unpack_symmetric(&sums(size * size + entries, 0), size);
  }
  if (trend) take_residuals(lines);
}

ChiSquares Side::misfits(const Lines& lines, double noise) const {
  const Vector parameters = scores.row(kVariance).transpose().cwiseProduct(weights) / noise;
  return {scores.row(kSquaredError) / noise, lines.counts() * lines.parts() - parameters};
}

Features::Features(const Layout& layout, const Side& side, const Side& reader)
    : layout_(layout),
      side_(side),
      reader_offset_(reader.uses_offset),
      stride_(round_up(layout.size() + 2, 8)) {
  const Index size = layout.size();
  for (Index part = 0; part < layout.parts; ++part) {
    const Index start = std::ssize(lanes_);
    // Re(u w) = u . conj(w) and Im(u w) = u . (i conj(w)), as real vectors.
    for (Index a = 0; a < layout.factor_size(); ++a)
      lanes_.push_back({a ^ part, layout.parts == 2 && part == 0 && a % 2 ? -1.0 : 1.0});
    lanes_.resize(start + size, {0, 0});
    lanes_.push_back(side.uses_offset ? Source{layout.factor_size() + part, -1} : Source{0, 0});
    for (Index a = start; a <= start + size; ++a) {
      for (Index b = start; b <= a; ++b)
        spread_.push_back(
            {packed(lanes_[a].index, lanes_[b].index), lanes_[a].sign * lanes_[b].sign});
    }
  }
}

void Features::write(const double* theta, double root_weight, double* out) const {
  const Index size = layout_.size();
  for (Index part = 0; part < layout_.parts; ++part, out += stride_) {
    const Source* lanes = &lanes_[part * (size + 1)];
    std::fill_n(out + stride_ - 8, 8, 0.0);
    for (Index a = 0; a <= size; ++a)
      out[a] = size ? root_weight * lanes[a].sign * theta[lanes[a].index] : 0;
    if (reader_offset_) out[layout_.factor_size() + part] = root_weight;
    out[size + 1] = root_weight;
  }
}

template <class T>
void Features::write_spread(const double* covariance, double weight, T* out) const {
  const Index entries = triangle(layout_.size() + 1);
  if (layout_.size() == 0) return void(*out = 0);
  const Source* sources = spread_.data();
  for (Index e = 0; e < entries; ++e)
    out[e] = weight * sources[e].sign * covariance[sources[e].index];
  if (layout_.parts == 1) return;
  sources += entries;
  for (Index e = 0; e < entries; ++e)
    out[e] += weight * sources[e].sign * covariance[sources[e].index];
}

template void Features::write_spread(const double*, double, double*) const;

Buffer<double> Features::table(bool weighted) const {
  const Index step = layout_.parts * stride_;
  Buffer<double> table(side_.count() * step);
  parallel_ranges(side_.count(), ceil_div(kVectorGrain, 2 * step), [&](Range range) {
    for (Index line = range.begin; line < range.end; ++line) {
      write(side_.means.col(line).data(), weighted ? std::sqrt(side_.weights[line]) : 1,
            &table[line * step]);
    }
  });
  return table;
}

Buffer<float> Features::single_table() const {
  Buffer<float> table(side_.count() * kSingleStride);
  parallel_ranges(side_.count(), ceil_div(kVectorGrain, 2 * kSingleStride), [&](Range range) {
    double features[kSingleStride] = {};
    for (Index line = range.begin; line < range.end; ++line) {
      write(side_.means.col(line).data(), std::sqrt(side_.weights[line]), features);
      std::copy_n(features, kSingleStride, &table[line * kSingleStride]);
    }
  });
  return table;
}

Matrix Features::gram() const {
  const Buffer<double> all = table(true);
  const Matrix regressors = Matrix::Map(all.data(), stride_, side_.count() * layout_.parts)
                                .topRows(layout_.size())
                                .transpose();
  return Math::inner(regressors, regressors);
}

template <class T>
Buffer<T> Features::spreads(Index stride) const {
  Buffer<T> all(side_.count() * stride);
  parallel_ranges(side_.count(), ceil_div(kVectorGrain, 2 * stride), [&](Range range) {
    for (Index line = range.begin; line < range.end; ++line) {
      std::fill_n(&all[(line + 1) * stride - 64 / sizeof(T)], 64 / sizeof(T), T(0));
      write_spread(side_.covariances.col(line).data(), side_.weights[line], &all[line * stride]);
    }
  });
  return all;
}

void update_side(const Layout& layout, const Lines& lines, Side& side, const Side& other,
                 double noise, Spread spread, double relaxation, Matrix* gradients,
                 const Shortcuts& shortcuts) {
  const Index size = layout.size();
  const Index entries = triangle(size + 1);
  const Features features(layout, other, side);
  const bool sums_in_single =
      shortcuts.allows_single && !lines.complex && size > 0 && size <= kMostSingleUnknowns;
  const Buffer<double> table = sums_in_single ? Buffer<double>() : features.table(true);
  const Buffer<float> single_table = sums_in_single ? features.single_table() : Buffer<float>();
  if (spread > Spread::kUsual && other.covariances.size() == 0) spread = Spread::kUsual;
  // Summing these is bound by the cache.
  const bool single = spread == Spread::kOwn && noise > kSingleNoise;
  const Index stride = round_up(entries, single ? 16 : 8);
  Buffer<float> single_spreads;
  Buffer<double> spreads;
  if (single) {
    single_spreads = features.spreads<float>(stride);
  } else if (spread == Spread::kOwn) {
    spreads = features.spreads<double>(stride);
  } else if (spread == Spread::kByLength) {
    const Matrix usual = shortcuts.classes->usual_covariances(other.covariances, other.weights);
    spreads = Buffer<double>(kSpreadClasses * stride);
    for (Index c = 0; c < kSpreadClasses; ++c)
      features.write_spread(usual.col(c).data(), 1, &spreads[c * stride]);
  } else if (spread == Spread::kUsual) {
    spreads = Buffer<double>(stride);
    features.write_spread(pack_symmetric(other.usual_covariance).data(), 1, spreads.data());
  }

  side.refresh_precision();
  side.is_at_optimum = relaxation == 1;
  Matrix precisions(triangle(size), 1 + side.tiers.size());
  precisions.col(0) = pack_symmetric(side.prior_precision);
  std::vector<std::int32_t> choices(side.tiers.empty() ? 0 : side.count());
  for (Index k = 0; k < std::ssize(side.tiers); ++k) {
    precisions.col(k + 1) = pack_symmetric(side.tiers[k].precision);
    for (const Index line : side.tiers[k].lines) choices[line] = k + 1;
  }
  Matrix centres = side.prior_mean;
  if (side.trend) centres = side.trend->shifts.colwise() + side.prior_mean;
  const Matrix pulls = side.times_precision(centres);
  const Index pull_stride = side.trend ? size : 0;

  if (gradients) gradients->resize(size, side.count());
  side.covariances.resize(triangle(size), side.keeps_covariances ? side.count() : 0);
  side.scores.resize(kScores, side.count());
  const double entry_cost =
      4 * lines.parts() + entries / 8.0 + (spread == Spread::kOwn ? entries / 4.0 : 0);
  lines.in_parallel(entry_cost, 50 + entries * (4 + size / 6.0), [&](Range range) {
    kernels().regress[lines.storage](
        lines.view(range),
        {.size = size,
         .features = table.data(),
         .feature_stride = features.stride(),
         .spreads = single ? static_cast<void*>(single_spreads.data()) : spreads.data(),
         .spread_storage = single ? kFloat32 : kFloat64,
         .spread_stride = spread > Spread::kUsual ? stride : 0,
         .prior_precision = precisions.data(),
         .precision_choices = choices.empty() ? nullptr : &choices[range.begin],
         .prior_pull = pulls.data() + range.begin * pull_stride,
         .pull_stride = pull_stride,
         .noise = noise,
         .relaxation = relaxation,
         .weights = &side.weights[range.begin],
         .means = side.means.col(range.begin).data(),
         .covariances = side.keeps_covariances ? side.covariances.col(range.begin).data() : nullptr,
         .gradients = gradients ? gradients->col(range.begin).data() : nullptr,
         .scores = side.scores.col(range.begin).data(),
         .single_features = single_table.data(),
         .class_counts =
             spread == Spread::kByLength ? shortcuts.classes->met_by(range.begin) : nullptr});
  });
}

Vector squared_errors(const Layout& layout, const Lines& lines, const Side& side,
                      const Side& other) {
  const Features features(layout, other, side);
  const Buffer<double> table = features.table(false);
  Vector errors(side.count());
  lines.in_parallel(4 + layout.size() / 4.0, 30, [&](Range range) {
    Matrix own(layout.size() + 1, range.size()), tallies(int(kTallies), range.size());
    own.topRows(layout.size()) = side.means.middleCols(range.begin, range.size());
    own.bottomRows(1).setConstant(-1);
    kernels().row_residuals[lines.storage](lines.view(range), {.own = own.data(),
                                                               .features = table.data(),
                                                               .width = own.rows(),
                                                               .feature_stride = features.stride(),
                                                               .sums = nullptr,
                                                               .tallies = tallies.data()});
    errors.segment(range.begin, range.size()) = tallies.row(kEnergy);
  });
  return errors;
}

}  // namespace ff
