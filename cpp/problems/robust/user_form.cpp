#include "problems/robust/user_form.hpp"

#include <cmath>
#include <limits>
#include <numeric>

namespace ff {
namespace {

void remove_gains(const Residuals& data, Outliers& found) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  const Vector by_row = line_gains(data, Axis::kRows).cwiseInverse() / data.gain;
  const Vector by_col = line_gains(data, Axis::kColumns).cwiseInverse();
  for (Index i = 0; i < data.rows; ++i) {
    for (Index e = found.starts[i]; e < found.starts[i + 1]; ++e) {
      const double value = found.values[e] * by_col[found.columns[e]] * by_row[i];
      found.values[e] = std::clamp(value, -kLargest, kLargest);
    }
  }
}

// By a counting sort.
Outliers transpose(const Outliers& found, Index cols) {
  Outliers result{std::vector<std::int64_t>(cols + 1), found.columns, found.values};
  for (const Index j : found.columns) ++result.starts[j + 1];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  std::vector<std::int64_t> next = result.starts;
  for (Index i = 0; i + 1 < std::ssize(found.starts); ++i) {
    for (Index e = found.starts[i]; e < found.starts[i + 1]; ++e) {
      const Index place = next[found.columns[e]]++;
      result.columns[place] = i;
      result.values[place] = found.values[e];
    }
  }
  return result;
}

// An outlier in either part makes one complex entry, whose other part may be 0.
Outliers pair_parts(const Outliers& found) {
  Outliers result;
  for (Index i = 0; i + 1 < std::ssize(found.starts); ++i) {
    for (Index e = found.starts[i]; e < found.starts[i + 1]; ++e) {
      const Index j = found.columns[e];
      const bool follows_partner =
          j % 2 == 1 && e > found.starts[i] && found.columns[e - 1] == j - 1;
      if (!follows_partner) {
        result.columns.push_back(j / 2);
        result.values.insert(result.values.end(), 2, 0.0);
      }
      result.values.end()[j % 2 - 2] = found.values[e];
    }
    result.starts.push_back(std::ssize(result.columns));
  }
  return result;
}

}  // namespace

std::optional<Index> real_rank(const Residuals& data, std::optional<Index> rank) {
  if (!rank || !data.complex) return rank;
  return std::min({2 * *rank, data.rows, data.cols});
}

// Re(u conj(v)) = u' v' + u'' v'' and Im(u conj(v)) = u'' v' - u' v''.
std::pair<Matrix, Matrix> real_factors(const Factors& factors) {
  if (!factors.complex) return {factors.left_as<double>(), factors.right_as<double>()};
  const auto u = factors.left_as<Complex>(), v = factors.right_as<Complex>();
  const Index rank = factors.rank;
  Matrix left(factors.rows, 2 * rank), right(2 * factors.cols, 2 * rank);
  left.leftCols(rank) = u.real();
  left.rightCols(rank) = u.imag();
  for (Index k = 0; k < rank; ++k) {
    for (Index j = 0; j < factors.cols; ++j) {
      right(2 * j, k) = right(2 * j + 1, rank + k) = v(j, k).real();
      right(2 * j, rank + k) = v(j, k).imag();
      right(2 * j + 1, k) = -v(j, k).imag();
    }
  }
  return {left, right};
}

void adopt_user_factors(Split& split, const Factors& factors) {
  auto [left, right] = real_factors(factors);
  if (split.data.transposed) left.swap(right);
  const double root = std::sqrt(split.data.gain);
  split.left = (root * line_gains(split.data, Axis::kRows)).asDiagonal() * left;
  split.right = (root * line_gains(split.data, Axis::kColumns)).asDiagonal() * right;
}

Factors user_factors(const Split& split) {
  const Residuals& data = split.data;
  Matrix left = line_gains(data, Axis::kRows).cwiseInverse().asDiagonal() * split.left;
  Matrix right = line_gains(data, Axis::kColumns).cwiseInverse().asDiagonal() * split.right;
  if (data.transposed) left.swap(right);
  Factors factors = Factors::of<double>(left, right);
  if (data.complex) {
    factors = Factors::of<Complex>(
        left.cast<Complex>(),
        as_matrix<Complex>(right.data(), data.cols / 2, split.rank()).conjugate());
  }
  factors.scale(1 / data.gain);
  return factors;
}

Outliers user_outliers(const Residuals& data, Outliers found) {
  remove_gains(data, found);
  if (data.transposed) return transpose(found, data.cols);
  if (data.complex) return pair_parts(found);
  return found;
}

Place user_place(const Residuals& data, Axis axis, Index line) {
  if (axis == sample_axis(data)) return {"row", line};
  return {"column", data.complex ? line / 2 : line};
}

Vector line_gains(const Residuals& data, Axis axis) {
  if (!data.has_line_gains()) return Vector::Ones(axis == Axis::kRows ? data.rows : data.cols);
  return axis == Axis::kRows ? data.row_gain : data.col_gain;
}

Matrix join_parts(const Residuals& data, const Matrix& deviations) {
  if (!data.complex) return deviations;
  return as_matrix<Complex>(deviations.data(), deviations.rows() / 2, deviations.cols()).cwiseAbs();
}

Outliers list_entries(const Residuals& data) {
  return data.outliers({Matrix(data.rows, 0), Matrix(data.cols, 0)},
                       Limits::uniform(data.rows, data.cols, -1));
}

}  // namespace ff
