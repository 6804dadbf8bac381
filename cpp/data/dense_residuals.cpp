// Residuals of a dense matrix, a cache-sized tile at a time, from the same products as the sweep.
#include <bit>
#include <cmath>
#include <cstring>

#include "data/residual_tiles.hpp"

namespace ff {
namespace {

constexpr Index kTileRows = 8;
constexpr Index kBandRows = 4096;  // bounds the rounding of sums in single precision

template <class T>
void flag_beyond(const T* row, T own_limit, const T* col_limits, Index size, std::uint8_t* flags) {
#pragma omp simd
  for (Index j = 0; j < size; ++j) {
    flags[j] = std::abs(row[j]) > std::max(own_limit, col_limits[j]);
  }
}

// 64 bytes of 0 or 1, as bits. The product gathers the low bits of eight bytes in its top byte.
std::uint64_t packed_bits(const std::uint8_t* flags) {
  static_assert(std::endian::native == std::endian::little);
  std::uint64_t bits = 0;
  for (int k = 0; k < 64; k += 8) {
    std::uint64_t word;
    std::memcpy(&word, flags + k, 8);
    bits |= (word * 0x0102040810204080 >> 56) << k;
  }
  return bits;
}

template <class T>
class Passes {
 public:
  Passes(const WholeMatrix& data, const Approximant& fit)
      : data_(data), right_(fit.right), coefficients_(-fit.left.transpose().cast<T>()) {}

  // Tasks split the longer side, and each has its own sums for the shorter one.
  void trim(const Limits& limits, const Approximant& multipliers, Trimmed& out) const {
    const bool wide = data_.cols > data_.rows;
    const Index unit = wide ? 4 * kPadding : kTileRows, length = wide ? data_.cols : data_.rows;
    const Index tasks =
        std::min(task_count(data_.rows * data_.cols * (4 + right_.cols()), 1 << 18, 2),
                 ceil_div(length, unit));
    out.rows.resize(data_.rows, multipliers.right.cols() + kTallies);
    out.cols.resize(data_.cols, multipliers.left.cols() + kTallies);
    Matrix& shared = wide ? out.rows : out.cols;
    std::vector<Matrix> parts(tasks);
    const MatrixOf<T> left = multipliers.left.cast<T>();
    const Eigen::VectorX<T> row_limits = limits.rows.cast<T>();
    parallel_for(tasks, [&](Index task) {
      const Range units = part_of(ceil_div(length, unit), task, tasks),
                  own{units.begin * unit, std::min(units.end * unit, length)};
      parts[task].setZero(shared.rows(), shared.cols());
      (wide ? out.cols : out.rows).middleRows(own.begin, own.size()).setZero();
      const Range rows = wide ? Range{0, data_.rows} : own;
      for (Index first = rows.begin; first < rows.end; first += kBandRows) {
        trim_band({first, std::min(first + kBandRows, rows.end)}, wide ? own : Range{0, data_.cols},
                  row_limits, limits, left, multipliers.right, wide ? parts[task] : out.rows,
                  wide ? out.cols : parts[task]);
      }
    });
    shared = parts[0];
    for (Index task = 1; task < tasks; ++task) shared += parts[task];
  }

  // Calls body(row, its residuals) for each of these rows, in order.
  template <class Body>
  void for_each_row(Range rows, const Body& body) const {
    Panel<T> panel(data_, coefficients_, right_);
    panel.move_to({0, data_.cols});
    const Index stride = round_up(data_.cols, kPadding);
    Buffer<T> tile(4 * stride);
    for (Index first = rows.begin; first < rows.end; first += 4) {
      const Index count = std::min<Index>(4, rows.end - first);
      panel.residuals(first, {tile.data(), stride, count});
      for (Index i = 0; i < count; ++i) body(first + i, &tile[i * stride]);
      checkpoint();
    }
  }

  Limits cuts(double fraction) const {
    Limits limits{Vector(data_.rows), Vector(data_.cols)};
    parallel_ranges(data_.rows, ceil_div(kVectorGrain, data_.cols), [&](Range range) {
      T guess = 0;
      for_each_row(range, [&](Index i, const T* row) {
        limits.rows[i] = guess = cut_of(row, data_.cols, fraction, guess);
      });
    });
    constexpr Index kStrip = 2 * kPadding;
    parallel_ranges(
        ceil_div(data_.cols, kStrip), ceil_div(kVectorGrain, data_.rows * kStrip),
        [&](Range strips) {
          Panel<T> panel(data_, coefficients_, right_);
          const Index stride = round_up(data_.rows, kPadding) | kPadding;
          Buffer<T> columns(std::min(kStrip, data_.cols) * stride, NAN), tile(kPadding * kStrip);
          T guess = 0;
          for (Index strip = strips.begin; strip < strips.end; ++strip) {
            const Range range{strip * kStrip, std::min((strip + 1) * kStrip, data_.cols)};
            panel.move_to(range);
            for (Index first = 0; first < data_.rows; first += kPadding) {
              const Index count = std::min(kPadding, data_.rows - first);
              panel.residuals(first, {tile.data(), kStrip, count});
              for (Index j = 0; j < range.size(); ++j) {
                for (Index i = 0; i < count; ++i)
                  columns[j * stride + first + i] = tile[i * kStrip + j];
              }
            }
            for (Index j = 0; j < range.size(); ++j)
              limits.cols[range.begin + j] = guess =
                  cut_of(&columns[j * stride], data_.rows, fraction, guess);
            checkpoint();
          }
        });
    return limits;
  }

  Outliers outliers(const Limits& limits) const {
    const Index tasks = std::min(task_count(data_.rows * data_.cols, 1 << 18), data_.rows);
    const Eigen::VectorX<T> col_limits = limits.cols.cast<T>();
    std::vector<Outliers> parts(tasks);
    parallel_for(tasks, [&](Index task) {
      Outliers& found = parts[task];
      std::vector<std::uint8_t> flags(round_up(data_.cols, 64));
      for_each_row(part_of(data_.rows, task, tasks), [&](Index i, const T* row) {
        flag_beyond(row, T(limits.rows[i]), col_limits.data(), data_.cols, flags.data());
        for (Index first = 0; first < data_.cols; first += 64) {
          for (std::uint64_t bits = packed_bits(&flags[first]); bits; bits &= bits - 1) {
            const Index j = first + std::countr_zero(bits);
            found.columns.push_back(j);
            found.values.push_back(row[j]);
          }
        }
        found.starts.push_back(std::ssize(found.values));
      });
    });
    return Outliers::stacked(std::move(parts));
  }

 private:
  static T cut_of(const T* values, Index size, double fraction, T guess) {
    Index observed = 0;
    for (Index j = 0; j < size; ++j) observed += values[j] == values[j];
    return kernels().in<T>().largest_after(values, size, Index(fraction * observed), guess);
  }

  void trim_band(Range rows, Range cols, const Eigen::VectorX<T>& row_limits, const Limits& bounds,
                 const MatrixOf<T>& left, const Matrix& right, Matrix& row_sums,
                 Matrix& col_sums) const {
    const auto& kernel = kernels().in<T>();
    constexpr Index kWidth = Panel<T>::kWidth;
    Panel<T> panel(data_, coefficients_, right_);
    Buffer<T> tile_space(kTileRows * kWidth), totals(col_sums.cols() * kWidth), multiplier_space,
        limit_space;
    MatrixOf<T> products(rows.size(), right.cols());
    Matrix tallies = Matrix::Zero(kTallies, rows.size());
    for (Index start = cols.begin; start < cols.end; start += kWidth) {
      const Range range{start, std::min(start + kWidth, cols.end)};
      panel.move_to(range);
      const Bundle<T> multipliers = Panel<T>::copy(right, range, multiplier_space),
                      limits = Panel<T>::copy(bounds.cols, range, limit_space);
      std::fill_n(totals.data(), totals.size(), T(0));
      for (Index first = rows.begin; first < rows.end; first += kTileRows) {
        const Bundle<T> tile{tile_space.data(), kWidth, std::min(kTileRows, rows.end - first)};
        panel.residuals(first, tile);
        kernel.trim_tile(tile, round_up(range.size(), kPadding), &row_limits[first], limits.data,
                         bounds.influence, &tallies(0, first - rows.begin),
                         {&totals[left.cols() * kWidth], kWidth, kTallies});
        const RowBlock block = Panel<T>::as_rows(tile, range.size());
        if (right.cols())
          kernel.forward[Panel<T>::kOwn](
              block, {multipliers.data, multipliers.stride, multipliers.count},
              {&products(first - rows.begin, 0), rows.size(), right.cols()});
        if (left.cols())
          kernel.adjoint[Panel<T>::kOwn](block, {&left(first, 0), left.rows(), left.cols()},
                                         {totals.data(), kWidth, left.cols()});
      }
      row_sums.block(rows.begin, 0, rows.size(), right.cols()) += widened(products);
      col_sums.middleRows(start, range.size()) +=
          widened(MatrixOf<T>::Map(totals.data(), kWidth, col_sums.cols()).topRows(range.size()));
      checkpoint();
    }
    row_sums.block(rows.begin, right.cols(), rows.size(), kTallies) += tallies.transpose();
  }

  const WholeMatrix& data_;
  const Matrix& right_;
  const MatrixOf<T> coefficients_;
};

class DenseResiduals final : public Residuals {
 public:
  DenseResiduals(WholeMatrix whole, bool is_transposed)
      : whole_(whole), single_(whole.matrix.storage != kFloat64) {
    transposed = is_transposed;
    complex = whole.matrix.complex;
    rows = whole_.rows = whole.matrix.rows;
    cols = whole_.cols = whole.matrix.cols * (complex ? 2 : 1);
    precision = single_ ? kRounding<float> : kRounding<double>;
  }

  void trim(const Approximant& fit, const Limits& limits, const Approximant& multipliers,
            Trimmed& out) const override {
    if (single_) {
      Passes<float>(scaled(), fit).trim(limits, multipliers, out);
    } else {
      Passes<double>(scaled(), fit).trim(limits, multipliers, out);
    }
  }

  Limits cuts(const Approximant& fit, double fraction) const override {
    return single_ ? Passes<float>(scaled(), fit).cuts(fraction)
                   : Passes<double>(scaled(), fit).cuts(fraction);
  }

  // Outliers may lie beyond the range of single precision, unless the data are in it.
  Outliers outliers(const Approximant& fit, const Limits& limits) const override {
    return single_ && whole_.matrix.storage != kFloat64
               ? Passes<float>(scaled(), fit).outliers(limits)
               : Passes<double>(scaled(), fit).outliers(limits);
  }

  std::vector<double> sample() override {
    is_complete = check_entries(whole_);
    return sample_magnitudes(whole_);
  }

  void roughen() override {
    single_ = true;
    precision = kRounding<float>;
  }

  // Small integers start in single precision, which is plenty unless they are exactly of low rank.
  bool sharpen() override {
    if (!single_ || whole_.matrix.storage == kFloat32) return false;
    single_ = false;
    precision = kRounding<double>;
    return true;
  }

 private:
  WholeMatrix scaled() const {
    WholeMatrix whole = whole_;
    whole.gain = gain;
    whole.row_gain = row_gain.data();
    whole.col_gain = col_gain.data();
    return whole;
  }

  WholeMatrix whole_;
  bool single_;
};

MatrixView row_major(MatrixView view) {
  if (view.column_major) std::swap(view.rows, view.cols);
  view.column_major = false;
  return view;
}

}  // namespace

std::unique_ptr<Residuals> dense_residuals(const MatrixView& matrix, const MatrixView* observed) {
  WholeMatrix whole{row_major(matrix)};
  if (observed) whole.observed = row_major(*observed);
  return std::make_unique<DenseResiduals>(whole, matrix.column_major);
}

std::unique_ptr<Residuals> zero_filled_residuals(const SparseRows& matrix, Storage storage,
                                                 Index cols) {
  const MatrixView shape{nullptr, storage, matrix.complex, matrix.rows, cols, 0};
  return std::make_unique<DenseResiduals>(WholeMatrix{.matrix = shape, .stored = matrix}, false);
}

}  // namespace ff
