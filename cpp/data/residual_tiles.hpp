// The residuals of a whole matrix, formed a cache-sized tile at a time.
#pragma once

#include <cmath>

#include "data/residuals.hpp"

namespace ff {

struct WholeMatrix {
  MatrixView matrix;                        // row-major
  std::optional<MatrixView> observed = {};  // a byte for each entry
  std::optional<SparseRows> stored = {};    // if the entries are these and zeros, not matrix.data

  // Of the real form, as in Residuals.
  Index rows = 0, cols = 0;
  double gain = 1;
  const double *row_gain = nullptr, *col_gain = nullptr;

  const std::uint8_t* mask_of(Index row) const {
    return reinterpret_cast<const std::uint8_t*>(observed->data) + row * observed->stride;
  }
  double stored_value(Index place) const {
    return matrix.storage == kFloat32 ? static_cast<const float*>(stored->values)[place]
                                      : static_cast<const double*>(stored->values)[place];
  }
};

// For Residuals::sample. The first throws on an infinity, and returns whether there is no gap.
bool check_entries(const WholeMatrix& whole);
std::vector<double> sample_magnitudes(const WholeMatrix& whole);

// The tiles of one panel of columns.
template <class T>
class Panel {
 public:
  static constexpr Index kWidth = 2048 / sizeof(T);
  static constexpr Storage kOwn = sizeof(T) == 4 ? kFloat32 : kFloat64;

  // `coefficients` is -U^T.
  Panel(const WholeMatrix& data, const MatrixOf<T>& coefficients, const Matrix& right)
      : data_(data), coefficients_(coefficients), right_(right) {}

  // Padded copies of these rows of a matrix, as a bundle.
  static Bundle<T> copy(const Eigen::Ref<const Matrix>& source, Range range, Buffer<T>& space) {
    const Index stride = round_up(range.size(), kPadding);
    auto target = MatrixOf<T>::Map(space.at_least(stride * source.cols()), stride, source.cols());
    target.topRows(range.size()) = source.middleRows(range.begin, range.size()).template cast<T>();
    target.bottomRows(stride - range.size()).setZero();
    return {target.data(), stride, source.cols()};
  }

  static RowBlock as_rows(const Bundle<T>& bundle, Index length) {
    return {reinterpret_cast<const char*>(bundle.data), bundle.stride * Index(sizeof(T)),
            bundle.count, round_up(length, kPadding)};
  }

  void move_to(Range columns) {
    columns_ = columns;
    factor_ = copy(right_, columns, factor_space_);
  }

  // Gaps and padding are NaN.
  void residuals(Index first_row, Bundle<T> tile) const {
    if (data_.stored) {
      scatter(first_row, tile);
    } else {
      load(first_row, tile);
    }
    if (data_.matrix.complex) join_gaps(first_row, tile);
    if (factor_.count == 0) return;
    kernels().in<T>().adjoint[kOwn](as_rows(factor_, columns_.size()),
                                    {&coefficients_(0, first_row), factor_.count, tile.count},
                                    tile);
  }

 private:
  void load(Index first_row, Bundle<T> tile) const {
    const MatrixView& m = data_.matrix;
    const bool is_masked = data_.observed && !m.complex;
    const auto* observed = is_masked ? data_.mask_of(first_row) + columns_.begin : nullptr;
    kernels().in<T>().load_tile[m.storage](
        {m.data + first_row * m.stride + columns_.begin * bytes_of(m.storage), observed, m.stride,
         is_masked ? data_.observed->stride : 0, tile.count, columns_.size(), data_.gain,
         data_.row_gain ? data_.row_gain + first_row : nullptr,
         data_.col_gain ? data_.col_gain + columns_.begin : nullptr},
        tile);
  }

  void scatter(Index first_row, Bundle<T> tile) const {
    const SparseRows& stored = *data_.stored;
    const Index parts = stored.complex ? 2 : 1;
    for (Index i = first_row; i < first_row + tile.count; ++i) {
      T* row = tile.data + (i - first_row) * tile.stride;
      std::fill(row, row + columns_.size(), T(0));
      std::fill(row + columns_.size(), row + round_up(columns_.size(), kPadding), T(NAN));
      const auto place_of = [&](Index column) {
        return std::lower_bound(stored.columns + stored.starts[i],
                                stored.columns + stored.starts[i + 1], column / parts) -
               stored.columns;
      };
      const Index end = parts * place_of(columns_.end);
      for (Index e = parts * place_of(columns_.begin); e < end; ++e) {
        const Index j = parts * stored.columns[e / parts] + e % parts;
        const double line_gain = data_.row_gain ? data_.row_gain[i] * data_.col_gain[j] : 1;
        row[j - columns_.begin] = data_.stored_value(e) * data_.gain * line_gain;
      }
    }
  }

  // A complex entry is a gap as a whole.
  void join_gaps(Index first_row, Bundle<T> tile) const {
    for (Index i = 0; i < tile.count; ++i) {
      T* row = tile.data + i * tile.stride;
      const auto* seen =
          data_.observed ? data_.mask_of(first_row + i) + columns_.begin / 2 : nullptr;
      for (Index j = 0; j < columns_.size(); j += 2) {
        if (std::isunordered(row[j], row[j + 1]) || (seen && !seen[j / 2])) {
          row[j] = row[j + 1] = NAN;
        }
      }
    }
  }

  const WholeMatrix& data_;
  const MatrixOf<T>& coefficients_;
  const Matrix& right_;
  Range columns_{};
  Bundle<T> factor_{};
  Buffer<T> factor_space_;
};

}  // namespace ff
