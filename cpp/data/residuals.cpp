// Lists of outliers, and the first look at a whole matrix.
#include <cmath>
#include <stdexcept>

#include "data/residual_tiles.hpp"

namespace ff {
namespace {

constexpr Index kSampleSize = 1024;

[[noreturn]] void refuse_infinity() {
  throw std::invalid_argument("M holds an infinity; expected finite values, or NaN for a gap");
}

template <class S>
class DenseEntries {
 public:
  explicit DenseEntries(const WholeMatrix& whole) : whole_(whole) {}

  // NaN for a gap.
  double operator()(Index i, Index j) const {
    const bool complex = whole_.matrix.complex;
    if (whole_.observed && !whole_.mask_of(i)[complex ? j / 2 : j]) return NAN;
    if (complex && std::isnan(double(row(i)[j ^ 1]))) return NAN;
    return row(i)[j];
  }

  // Returns the number of rows that may hold a NaN.
  Index check_finite() const {
    if constexpr (std::is_integral_v<S>) {
      return 0;
    } else {
      return parallel_sum(whole_.rows, ceil_div(kVectorGrain, whole_.cols), [&](Range range) {
        Index count = 0;
        for (Index i = range.begin; i < range.end; ++i) {
          if (i % 64 == 0) checkpoint();
          if (std::isfinite(Eigen::VectorX<S>::Map(row(i), whole_.cols).sum())) continue;
          ++count;
          for (Index j = 0; j < whole_.cols; ++j) {
            if (std::isinf(row(i)[j]) && std::isinf((*this)(i, j))) refuse_infinity();
          }
        }
        return count;
      });
    }
  }

 private:
  const S* row(Index i) const {
    return reinterpret_cast<const S*>(whole_.matrix.data + i * whole_.matrix.stride);
  }

  const WholeMatrix& whole_;
};

// At random, and then everywhere if that found nothing but gaps and zeros.
template <class S>
std::vector<double> sample_dense(const WholeMatrix& whole) {
  const DenseEntries<S> entry(whole);
  const Index area = whole.rows * whole.cols;
  std::vector<double> sizes;
  Random random(0);
  bool has_nonzero = false;
  const auto take = [&](Index place, bool zeros_too) {
    const double size = std::abs(entry(place / whole.cols, place % whole.cols));
    if (size > 0 || (zeros_too && size == 0)) sizes.push_back(size);
    has_nonzero |= size > 0;
  };
  for (Index k = 0; k < std::min(kSampleSize, 4 * area); ++k) take(random.below(area), true);
  for (Index place = 0; !has_nonzero && place < area; ++place) {
    take(place, sizes.empty());
    if (place % 65536 == 0) checkpoint();
  }
  return sizes;
}

Index stored_numbers(const WholeMatrix& whole) {
  return whole.stored->starts[whole.rows] * (whole.stored->complex ? 2 : 1);
}

// Evenly spaced stored entries, and zeros in proportion, up to a hundred for each.
std::vector<double> sample_stored(const WholeMatrix& whole) {
  const Index count = stored_numbers(whole);
  const Index step = ceil_div(count + 1, kSampleSize);
  std::vector<double> sizes;
  bool has_nonzero = false;
  for (Index e = 0; e < count; ++e) {
    const double size = std::abs(whole.stored_value(e));
    if (e % step == 0 || (size > 0 && !has_nonzero)) {
      sizes.push_back(size);
      has_nonzero |= size > 0;
    }
  }
  const double zeros = double(whole.rows) * whole.cols - count;
  sizes.resize(sizes.size() + std::ceil(std::min(zeros / step, 100.0 * kSampleSize)), 0.0);
  return sizes;
}

}  // namespace

bool check_entries(const WholeMatrix& whole) {
  if (whole.stored) {
    for (Index e = 0; e < stored_numbers(whole); ++e) {
      if (!std::isfinite(whole.stored_value(e))) refuse_infinity();
    }
    return true;
  }
  const Index gapped = with_storage(
      whole.matrix.storage, [&]<class S>(S) { return DenseEntries<S>(whole).check_finite(); });
  return gapped == 0 && !whole.observed;
}

std::vector<double> sample_magnitudes(const WholeMatrix& whole) {
  if (whole.stored) return sample_stored(whole);
  return with_storage(whole.matrix.storage, [&]<class S>(S) { return sample_dense<S>(whole); });
}

Outliers Outliers::stacked(std::vector<Outliers> parts) {
  if (parts.size() == 1) return std::move(parts[0]);
  Outliers all;
  size_t count = 0;
  for (const Outliers& part : parts) count += part.values.size();
  all.columns.reserve(count);
  all.values.reserve(count);
  for (Outliers& part : parts) {
    for (size_t i = 1; i < part.starts.size(); ++i) {
      all.starts.push_back(part.starts[i] + std::ssize(all.values));
    }
    all.columns.insert(all.columns.end(), part.columns.begin(), part.columns.end());
    all.values.insert(all.values.end(), part.values.begin(), part.values.end());
    part = {};
  }
  return all;
}

}  // namespace ff
