#include "operators/dense.hpp"

#include <cstring>

#include "operators/dense_rows.hpp"
#include "operators/split.hpp"

namespace ff {
namespace {

constexpr Index kSurveyRows = 32;

// Adds a coarse operator, and the memory behind it, to an exact one.
template <class Exact>
struct WithCoarse final : Exact {
  using Exact::Exact;
  const Operator* coarse() const override { return rough.get(); }
  std::unique_ptr<Operator> rough;
  Buffer<std::int16_t> compact;
};

// Copies rows of a column-major matrix into row-major `tile`.
void gather_rows(const MatrixView& view, Range range, char* tile) {
  with_storage(view.storage, [&]<class S>(S) {
    const auto copy = [&](auto bytes) {
      for (Index first = 0; first < view.cols; first += 8) {
        const Index last = std::min(first + 8, view.cols);
        for (Index j = first + 16; j < std::min(last + 16, view.cols); ++j) {
          for (Index i = range.begin * bytes; i < range.end * bytes; i += 64)
            __builtin_prefetch(view.data + j * view.stride + i);
        }
        for (Index i = 0; i < range.size(); ++i) {
          for (Index j = first; j < last; ++j) {
            std::memcpy(tile + (i * view.cols + j) * bytes,
                        view.data + j * view.stride + (range.begin + i) * bytes, bytes);
          }
        }
      }
    };
    view.complex ? copy(std::integral_constant<Index, 2 * sizeof(S)>())
                 : copy(std::integral_constant<Index, sizeof(S)>());
  });
}

// A column-major matrix is the transpose of a row-major one: A x = conj(B^H conj(x)).
template <class T>
class DenseColumns : public SplitOperator {
 public:
  explicit DenseColumns(const MatrixView& view)
      : view_(view),
        transpose_({view.data, view.storage, view.complex, view.cols, view.rows, view.stride}) {
    rows = view.rows;
    cols = view.cols;
    complex = view.complex;
    precision = kRounding<T>;
  }

  bool has_rows() const override { return true; }

  void read_row(Index row, double* out) const override {
    with_storage(view_.storage, [&]<class S>(S) {
      for (Index j = 0; j < length(); ++j) {
        const S* column = reinterpret_cast<const S*>(view_.data + j / parts() * view_.stride);
        out[j] = gain * column[row * parts() + j % parts()];
      }
    });
  }

  Vector column_energy(const double* weight, Random&) const override {
    Vector energy(length());
    parallel_ranges(cols, ceil_div(kVectorGrain, rows), [&](Range range) {
      Matrix column(parts(), rows);
      for (Index j = range.begin; j < range.end; ++j) {
        transpose_.read_row(j, column.data());
        const Vector power = (gain * column).colwise().squaredNorm();
        energy.segment(j * parts(), parts())
            .setConstant(weight ? power.dot(Vector::Map(weight, rows)) : power.sum());
        checkpoint();
      }
    });
    return energy;
  }

 protected:
  Vector product(Vector in, bool adjoint) const override {
    const auto conjugate = [&](Vector v) {
      for (Index i = 1; complex && i < v.size(); i += 2) v[i] = -v[i];
      return v;
    };
    in = conjugate(std::move(in));
    return conjugate(adjoint ? to_interleaved(transpose_.forward(in), cols, complex)
                             : transpose_.adjoint(to_planar(std::move(in), cols, complex)));
  }

 private:
  MatrixView view_;
  DenseRows<T> transpose_;
};

Buffer<RowSize> survey(const MatrixView& view, Index length, std::int16_t* compact) {
  Buffer<RowSize> sizes(view.rows);
  const Index row_bytes = length * bytes_of(view.storage), padded = round_up(length, kPadding);
  parallel_ranges(view.rows, ceil_div(kVectorGrain, length), [&](Range own) {
    Buffer<char> tile(view.column_major ? std::min(kSurveyRows, own.size()) * row_bytes : 0);
    for (Index first = own.begin; first < own.end; first += kSurveyRows) {
      const Range range{first, std::min(first + kSurveyRows, own.end)};
      RowBlock block{tile.data(), row_bytes, range.size(), length};
      if (view.column_major) {
        gather_rows(view, range, tile.data());
      } else {
        block = {view.data + first * view.stride, view.stride, range.size(), length};
      }
      kernels().survey[view.storage](block, &sizes[first],
                                     compact ? compact + first * padded : nullptr);
      checkpoint();
    }
  });
  return sizes;
}

// Nothing if the copy would be over 0.6 of the matrix, or if memory is short.
Buffer<std::int16_t> room_for_compact_copy(const MatrixView& view, Index length) {
  const Index padded = round_up(length, kPadding);
  if (2 * padded > 0.6 * length * bytes_of(view.storage)) return {};
  try {
    return Buffer<std::int16_t>(view.rows * padded);
  } catch (const std::bad_alloc&) {
    return {};
  }
}

template <class Exact>
std::unique_ptr<Operator> prepare(const MatrixView& view, Preparation preparation) {
  auto op = std::make_unique<WithCoarse<Exact>>(view);
  if (preparation == Preparation::kNone) return op;
  if (preparation == Preparation::kCompact) op->compact = room_for_compact_copy(view, op->length());
  const Buffer<RowSize> sizes = survey(view, op->length(), op->compact.data());
  adopt_row_sizes(*op, sizes);

  if (!op->compact.empty()) {
    const MatrixView copy{reinterpret_cast<const char*>(op->compact.data()),
                          kInt16,
                          view.complex,
                          view.rows,
                          view.cols,
                          2 * round_up(op->length(), kPadding)};
    auto rough = std::make_unique<DenseRows<float>>(copy, true);
    rough->row_scale = Buffer<double>(view.rows);
    double peak_energy = 0;
    for (Index i = 0; i < view.rows; ++i) {
      rough->row_scale[i] = sizes[i].peak * op->gain / kCompactPeak;
      peak_energy += square(rough->row_scale[i]);
    }
    // Rounding to whole steps errs by 1 / sqrt(12) of a step in each real component.
    rough->precision = std::sqrt(op->parts() * peak_energy / view.rows / 12);
    op->rough = std::move(rough);
  } else if (bytes_of(view.storage) <= 2 && !view.column_major) {
    op->rough = std::make_unique<DenseRows<float>>(view);
    op->rough->gain = op->gain;
    op->rough->precision = 10 * kRounding<float>;
  }
  if (op->rough) op->rough->anchors = true;
  return op;
}

template <class T>
std::unique_ptr<Operator> prepare_in(const MatrixView& view, Preparation preparation) {
  return view.column_major ? prepare<DenseColumns<T>>(view, preparation)
                           : prepare<DenseRows<T>>(view, preparation);
}

}  // namespace

std::unique_ptr<Operator> make_dense(const MatrixView& view, Preparation preparation) {
  return view.storage == kFloat32 ? prepare_in<float>(view, preparation)
                                  : prepare_in<double>(view, preparation);
}

}  // namespace ff
