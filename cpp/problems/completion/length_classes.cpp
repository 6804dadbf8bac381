#include "problems/completion/length_classes.hpp"

#include <bit>

namespace ff {

LengthClasses::LengthClasses(const Lines& lines, const Lines& readers)
    : classes_(lines.count), shares_(lines.counts()), met_(readers.count * kSpreadClasses) {
  Vector entries = Vector::Zero(kSpreadClasses);
  for (Index line = 0; line < lines.count; ++line) {
    const Index octave = std::bit_width(std::uint64_t(lines.entries_of(line) / 2));
    classes_[line] = std::min(octave, kSpreadClasses - 1);
    entries[classes_[line]] += shares_[line];
  }
  for (Index line = 0; line < lines.count; ++line) {
    shares_[line] /= std::max(1.0, entries[classes_[line]]);
  }
  readers.in_parallel(2, 30, [&](Range range) {
    const std::uint8_t* classes = classes_.data();
    const std::int32_t* others = readers.others.data();
    for (Index reader = range.begin; reader < range.end; ++reader) {
      std::int32_t counts[kSpreadClasses] = {};
      for (Index e = readers.starts[reader], end = readers.starts[reader + 1]; e < end; ++e) {
        ++counts[classes[others[e]]];
      }
      std::copy_n(counts, kSpreadClasses, &met_[reader * kSpreadClasses]);
    }
  });
}

Matrix LengthClasses::usual_covariances(const Matrix& covariances, const Vector& weights) const {
  const Index grain = ceil_div(kVectorGrain, covariances.rows() + 1);
  return parallel_sum(covariances.cols(), grain, [&](Range range) {
    Matrix total = Matrix::Zero(covariances.rows(), kSpreadClasses);
    for (Index line = range.begin; line < range.end; ++line) {
      total.col(classes_[line]) += shares_[line] * weights[line] * covariances.col(line);
    }
    return total;
  });
}

}  // namespace ff
