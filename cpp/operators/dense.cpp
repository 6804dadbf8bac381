#include "operators/dense.hpp"

#include "operators/dense_columns.hpp"
#include "operators/dense_rows.hpp"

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
