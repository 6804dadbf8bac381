#include "problems/completion/side.hpp"

#include <cmath>

#include "linalg/algebra.hpp"

namespace ff {

using Math = Algebra<double>;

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
  for (Vector* v : {&prior_mean, &mean}) *v = Math::times(map, *v) + shift;
  for (Matrix* m : {&prior_covariance, &scatter, &mean_covariance, &usual_covariance})
    *m = congruent(*m);
}

void Side::take_moments(const Lines& lines) {
  const Index size = means.rows(), entries = covariances.rows();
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
  if (entries == 0) return;
  mean_covariance = unpack_symmetric(&sums(size * size, 0), size);
  usual_covariance = unpack_symmetric(&sums(size * size + entries, 0), size);
}

void Side::learn_prior() {
  prior_mean = mean;
  prior_covariance = scatter + mean_covariance;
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
                 double noise, Spread spread, double relaxation) {
  const Index size = layout.size(), entries = triangle(size + 1);
  const Features features(layout, other, side);
  const Buffer<double> table = features.table(true);
  if (spread == Spread::kOwn && other.covariances.size() == 0) spread = Spread::kUsual;
  // Summing these is bound by the cache, and beside much noise their rounding does not count.
  const bool single = spread == Spread::kOwn && noise > 1e-3;
  const Index stride = round_up(entries, single ? 16 : 8);
  Buffer<float> single_spreads;
  Buffer<double> spreads;
  if (single) {
    single_spreads = features.spreads<float>(stride);
  } else if (spread == Spread::kOwn) {
    spreads = features.spreads<double>(stride);
  } else if (spread == Spread::kUsual) {
    spreads = Buffer<double>(stride);
    features.write_spread(pack_symmetric(other.usual_covariance).data(), 1, spreads.data());
  }

  // Unknowns may differ in size by many orders, so invert the correlations rather than the
  // covariances. Rounding can leave a variance of zero slightly negative.
  const Vector sizes = (side.prior_covariance.diagonal().array().abs() +
                        1e-26 * side.prior_mean.array().square() + 1e-60)
                           .rsqrt();
  Matrix correlation = sizes.asDiagonal() * side.prior_covariance * sizes.asDiagonal();
  correlation.diagonal().setOnes();
  const Matrix precision =
      sizes.asDiagonal() * Math::inverse(correlation, 1e-9) * sizes.asDiagonal();
  const Vector packed_precision = pack_symmetric(precision),
               pull = Math::times(precision, side.prior_mean);

  side.covariances.resize(triangle(size), side.keeps_covariances ? side.count() : 0);
  side.scores.resize(kScores, side.count());
  const double entry_cost =
      4 * lines.parts() + entries / 8.0 + (spread == Spread::kOwn ? entries / 4.0 : 0);
  lines.in_parallel(entry_cost, 50 + entries * (4 + size / 6.0), [&](Range range) {
    kernels().regress[lines.storage](
        lines.view(range),
        {size, table.data(), features.stride(),
         single ? static_cast<void*>(single_spreads.data()) : spreads.data(),
         single ? kFloat32 : kFloat64, spread == Spread::kOwn ? stride : 0, packed_precision.data(),
         pull.data(), noise, relaxation, &side.weights[range.begin],
         side.means.col(range.begin).data(),
         side.keeps_covariances ? side.covariances.col(range.begin).data() : nullptr, nullptr,
         side.scores.col(range.begin).data()});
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

void entry_variances(const Layout& layout, const Side& rows, const Side& cols, const Index* i,
                     const Index* j, Index count, double* out) {
  const Index size = layout.size();
  const Features features(layout, cols, rows);
  const Vector row_prior = pack_symmetric(rows.prior_covariance),
               col_prior = pack_symmetric(cols.prior_covariance);
  // A side with a single covariance shares it among its lines.
  const auto covariance = [](const Side& side, Index line) {
    return side.covariances.col(std::min(line, side.covariances.cols() - 1)).data();
  };
  parallel_ranges(count, ceil_div(kVectorGrain, 4 * triangle(size + 1)), [&](Range range) {
    Matrix f(features.stride(), layout.parts);
    Vector spread(triangle(size + 1)), theta = Vector::Constant(size + 1, -1);
    for (Index k = range.begin; k < range.end; ++k) {
      features.write(j[k] < 0 ? cols.prior_mean.data() : cols.means.col(j[k]).data(), 1, f.data());
      features.write_spread(j[k] < 0 ? col_prior.data() : covariance(cols, j[k]), 1, spread.data());
      theta.head(size) =
          Vector::Map(i[k] < 0 ? rows.prior_mean.data() : rows.means.col(i[k]).data(), size);
      const double* own = i[k] < 0 ? row_prior.data() : covariance(rows, i[k]);
      double total = 0;
      for (Index a = 0, e = 0; a <= size; ++a) {
        for (Index b = 0; b <= a; ++b, ++e) {
          const double product = f(a, 0) * f(b, 0) + (layout.parts == 2 ? f(a, 1) * f(b, 1) : 0);
          total += (a == b ? 1 : 2) * (theta[a] * theta[b] * spread[e] +
                                       (a < size ? own[e] * (product + spread[e]) : 0));
        }
      }
      out[k] = std::max(total, 0.0);
      if (k % 4096 == 0) checkpoint();
    }
  });
}

}  // namespace ff
