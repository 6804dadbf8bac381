// Residuals of a dense matrix, a cache-sized tile at a time, from the same products as the sweep.
#include <cmath>
#include <stdexcept>

#include "data/residuals.hpp"

namespace ff {
namespace {

constexpr Index kTileRows = 8;
constexpr Index kBandRows = 4096;  // bounds the rounding of sums in single precision

template <class T>
using Dense = Eigen::MatrixX<T>;

struct Data {
  MatrixView matrix;
  std::optional<MatrixView> observed;
  Index rows, cols;
  double gain;
  const double *row_gain, *col_gain;
};

// The tiles of one panel of columns.
template <class T>
class Panel {
 public:
  static constexpr Index kWidth = 2048 / sizeof(T);
  static constexpr Storage kOwn = sizeof(T) == 4 ? kFloat32 : kFloat64;

  // `coefficients` is -U^T.
  Panel(const Data& data, const Dense<T>& coefficients, const Matrix& right)
      : data_(data), coefficients_(coefficients), right_(right) {}

  // Padded copies of these rows of a matrix, as a bundle.
  static Bundle<T> copy(const Eigen::Ref<const Matrix>& source, Range range, Buffer<T>& space) {
    const Index stride = round_up(range.size(), kPadding);
    auto target = Dense<T>::Map(space.at_least(stride * source.cols()), stride, source.cols());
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
    const MatrixView& m = data_.matrix;
    const auto* observed = data_.observed
                               ? reinterpret_cast<const std::uint8_t*>(data_.observed->data) +
                                     first_row * data_.observed->stride + columns_.begin
                               : nullptr;
    kernels().in<T>().load_tile[m.storage](
        {m.data + first_row * m.stride + columns_.begin * bytes_of(m.storage), observed, m.stride,
         observed ? data_.observed->stride : 0, tile.count, columns_.size(), data_.gain,
         data_.row_gain ? data_.row_gain + first_row : nullptr,
         data_.col_gain ? data_.col_gain + columns_.begin : nullptr},
        tile);
    if (factor_.count == 0) return;
    kernels().in<T>().adjoint[kOwn](as_rows(factor_, columns_.size()),
                                    {&coefficients_(0, first_row), factor_.count, tile.count},
                                    tile);
  }

 private:
  const Data& data_;
  const Dense<T>& coefficients_;
  const Matrix& right_;
  Range columns_{};
  Bundle<T> factor_{};
  Buffer<T> factor_space_;
};

template <class T>
class Passes {
 public:
  Passes(const Data& data, const Approximant& fit)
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
    const Dense<T> left = multipliers.left.cast<T>();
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
      std::vector<std::int32_t> places(data_.cols + 1);
      for_each_row(part_of(data_.rows, task, tasks), [&](Index i, const T* row) {
        const T limit = limits.rows[i];
        Index count = 0;
        for (Index j = 0; j < data_.cols; ++j) {
          places[count] = j;
          count += std::abs(row[j]) > std::max(limit, col_limits[j]);
        }
        found.columns.insert(found.columns.end(), places.begin(), places.begin() + count);
        for (Index k = 0; k < count; ++k) found.values.push_back(row[places[k]]);
        found.starts.push_back(std::ssize(found.values));
      });
    });
    Outliers all;
    for (Outliers& part : parts) {
      for (size_t i = 1; i < part.starts.size(); ++i)
        all.starts.push_back(part.starts[i] + std::ssize(all.values));
      all.columns.insert(all.columns.end(), part.columns.begin(), part.columns.end());
      all.values.insert(all.values.end(), part.values.begin(), part.values.end());
      part = {};
    }
    return all;
  }

 private:
  static T cut_of(const T* values, Index size, double fraction, T guess) {
    Index observed = 0;
    for (Index j = 0; j < size; ++j) observed += values[j] == values[j];
    return kernels().in<T>().largest_after(values, size, Index(fraction * observed), guess);
  }

  void trim_band(Range rows, Range cols, const Eigen::VectorX<T>& row_limits, const Limits& bounds,
                 const Dense<T>& left, const Matrix& right, Matrix& row_sums,
                 Matrix& col_sums) const {
    const auto& kernel = kernels().in<T>();
    constexpr Index kWidth = Panel<T>::kWidth;
    Panel<T> panel(data_, coefficients_, right_);
    Buffer<T> tile_space(kTileRows * kWidth), totals(col_sums.cols() * kWidth), multiplier_space,
        limit_space;
    Dense<T> products(rows.size(), right.cols());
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
                         bounds.clip, &tallies(0, first - rows.begin),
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
          widened(Dense<T>::Map(totals.data(), kWidth, col_sums.cols()).topRows(range.size()));
      checkpoint();
    }
    row_sums.block(rows.begin, right.cols(), rows.size(), kTallies) += tallies.transpose();
  }

  const Data& data_;
  const Matrix& right_;
  const Dense<T> coefficients_;
};

class DenseResiduals final : public Residuals {
 public:
  DenseResiduals(const MatrixView& matrix, const MatrixView* observed)
      : matrix_(matrix), single_(matrix.storage != kFloat64) {
    if (observed) observed_ = *observed;
    rows = matrix.rows;
    cols = matrix.cols * (matrix.complex ? 2 : 1);
    precision = single_ ? kRounding<float> : kRounding<double>;
  }

  void trim(const Approximant& fit, const Limits& limits, const Approximant& multipliers,
            Trimmed& out) const override {
    single_ ? Passes<float>(data(), fit).trim(limits, multipliers, out)
            : Passes<double>(data(), fit).trim(limits, multipliers, out);
  }

  Limits cuts(const Approximant& fit, double fraction) const override {
    return single_ ? Passes<float>(data(), fit).cuts(fraction)
                   : Passes<double>(data(), fit).cuts(fraction);
  }

  Outliers outliers(const Approximant& fit, const Limits& limits) const override {
    return single_ ? Passes<float>(data(), fit).outliers(limits)
                   : Passes<double>(data(), fit).outliers(limits);
  }

  std::vector<double> sample() const override {
    return with_storage(matrix_.storage, [&]<class S>(S) {
      const auto row = [&](Index i) {
        return reinterpret_cast<const S*>(matrix_.data + i * matrix_.stride);
      };
      const auto seen = [&](Index i, Index j) {
        return !observed_ || observed_->data[i * observed_->stride + j];
      };
      if constexpr (std::is_floating_point_v<S>) {
        parallel_ranges(rows, ceil_div(kVectorGrain, cols), [&](Range range) {
          for (Index i = range.begin; i < range.end; ++i) {
            if (i % 64 == 0) checkpoint();
            if (std::isfinite(Eigen::VectorX<S>::Map(row(i), cols).sum())) continue;
            for (Index j = 0; j < cols; ++j) {
              if (std::isinf(row(i)[j]) && seen(i, j))
                throw std::invalid_argument(
                    "M holds an infinity; expected finite values, or NaN for a gap");
            }
          }
        });
      }
      // At random, and then everywhere if that found nothing but gaps and zeros.
      std::vector<double> sizes;
      Random random(0);
      bool lit = false;
      const auto take = [&](Index place, bool zeros_too) {
        const Index i = place / cols, j = place % cols;
        const double size = std::abs(double(row(i)[j]));
        if (!seen(i, j) || !(size > 0 || (zeros_too && size == 0))) return;
        sizes.push_back(size);
        lit |= size > 0;
      };
      for (Index k = 0; k < std::min<Index>(1024, 4 * rows * cols); ++k)
        take(random.below(rows * cols), true);
      for (Index place = 0; !lit && place < rows * cols; ++place) {
        take(place, sizes.empty());
        if (place % 65536 == 0) checkpoint();
      }
      return sizes;
    });
  }

  void roughen() override {
    single_ = true;
    precision = kRounding<float>;
  }

  // Small integers start in single precision, which is plenty unless they are exactly of low rank.
  bool sharpen() override {
    if (!single_ || matrix_.storage == kFloat32) return false;
    single_ = false;
    precision = kRounding<double>;
    return true;
  }

 private:
  Data data() const {
    return {matrix_, observed_, rows, cols, gain, row_gain.data(), col_gain.data()};
  }

  MatrixView matrix_;
  std::optional<MatrixView> observed_;
  bool single_;
};

}  // namespace

std::unique_ptr<Residuals> dense_residuals(const MatrixView& matrix, const MatrixView* observed) {
  return std::make_unique<DenseResiduals>(matrix, observed);
}

}  // namespace ff
