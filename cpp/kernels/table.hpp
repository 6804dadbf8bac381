// The leaf loops. They are compiled once for each vector level, into a library of their own, and
// reached through this table of functions on raw pointers.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/implicit.hpp"
#include "kernels/loss.hpp"
#include "kernels/outer_products.hpp"
#include "kernels/padded_product.hpp"
#include "kernels/reflections.hpp"
#include "kernels/sampled.hpp"
#include "kernels/scan.hpp"
#include "kernels/storage.hpp"

namespace ff {

// Arrays that the kernels treat as whole vectors are padded to a multiple of this many entries.
constexpr Index kPadding = 16;

// Consecutive rows of real numbers. A complex row is twice as long.
struct RowBlock {
  const char* data;
  Index stride;  // bytes
  Index rows, length;
  const char* next = nullptr;  // the block that will be read after this one, to prefetch
  bool read_twice = false;     // by `forward` and by `adjoint`, which then share that work
};

// `count` arrays, `stride` entries apart. All but `forward` and `adjoint` need them padded.
template <class T>
struct Bundle {
  T* data;
  Index stride, count;
};

// A row's largest magnitude, and its sum of squares in units of that.
struct RowSize {
  double peak, energy;
};
constexpr double kCompactPeak = 32767;

struct SparseRows {
  const std::int64_t* starts;
  const std::int32_t* columns;
  const void* values;
  Index rows;
  bool complex;
};

template <class T>
struct PrecisionKernels {
  Sums (*loss)(const Loss&, const Block<T>&);

  // By Storage. products[k][i] = row i . vectors[k];  vectors[k] += sum_i residuals[k][i] row i.
  void (*forward[kStorageCount])(const RowBlock&, Bundle<const T> vectors, Bundle<T> products);
  void (*adjoint[kStorageCount])(const RowBlock&, Bundle<const T> residuals, Bundle<T> vectors);

  // From x - origin (which may be null) to the padded vectors of `forward`: itself, or if complex
  // its conjugate and i times that. And back: the first of such a pair of adjoints becomes their
  // complex combination.
  void (*pack)(const double* x, const double* origin, Index length, Bundle<T> vectors);
  void (*merge_parts)(Bundle<T> pair);

  // Lines of `size` complex entries; by the Storage of the mask, then of x, single or double.
  // With m = gain * mask:  field = m * x;  sum += conj(m) * field and, if asked for,
  // power += weight |m|^2 in both parts, laid out as `sum`. A `fresh` sum and power are
  // overwritten.
  void (*modulate[2][2])(Bundle<const void> mask, double gain, Bundle<const void> x,
                         Bundle<T> field, Index size);
  void (*demodulate[2])(Bundle<const void> mask, double gain, Bundle<const T> field, bool fresh,
                        Bundle<T> sum, T* power, double weight, Index size);
  // The loss of a block of width / 2 complex arrays, `stride` apart, whose two parts alternate.
  Sums (*interleaved_loss)(const Loss&, const Block<T>&);
  // out += step * scale * sum(sums) / (sum(powers) + damping); all but `sums` may be null.
  void (*gather)(Bundle<const T> sums, const T* powers, const double* damping, const double* scale,
                 double step, double* out, Index size);
  imaging::ScanKernels<T> scan;

  ModulusSums (*project_modulus)(const ModulusProjection<T>&);

  // out[k] = u[rows[k]] . conj(v[cols[k]]), for rows that are not padded. Returns `count`, or the
  // first k that is out of range.
  Index (*sampled_product)(Bundle<const T> u, Bundle<const T> v, bool complex, const Index* rows,
                           const Index* cols, Index count, T* out);

  // By Storage. Gaps and padding become NaN.
  void (*load_tile[kStorageCount])(const TileSource&, Bundle<T> tile);
  // Replaces entries by their influence at max(row limit, column limit), and adds to the tallies:
  // those of a row are adjacent, those of the columns are a bundle.
  void (*trim_tile)(Bundle<T> tile, Index length, const T* row_limits, const T* column_limits,
                    Influence influence, double* row_tallies, Bundle<T> column_tallies);
  // The largest magnitude after `rank` others, or 0; NaN is skipped, and pads the array.
  T (*largest_after)(const T* values, Index size, Index rank, T guess);
};

// c += op(a) b for column-major matrices of doubles, where op(a) is `rows` x `depth`.
struct Product {
  bool complex, adjoint;
  Index rows, cols, depth;
  const double *a, *b;
  double* c;
  Index a_stride, b_stride, c_stride;
};

// See regression.hpp.
struct Regression;
struct Elimination;
struct Disturbance;
struct ColumnPairs;

struct Kernels {
  PrecisionKernels<float> single;
  PrecisionKernels<double> twice;
  imaging::TurnKernels turn;

  // Measures rows and, unless `compact` is null, writes each as padded 16-bit multiples of
  // peak / kCompactPeak. The energy of a row that is not finite is NaN.
  void (*survey[kStorageCount])(const RowBlock&, RowSize* sizes, std::int16_t* compact);

  // As `forward` and `adjoint`, by the Storage of the values, single or double. Here the `width`
  // components of each entry of the vectors are adjacent.
  void (*sparse_forward[2])(const SparseRows&, const double* x, Index width,
                            Bundle<double> products);
  void (*sparse_adjoint[2])(const SparseRows&, Bundle<const double> residuals, Index width,
                            double* x);

  // By the Storage of the values, single or double.
  void (*regress[2])(const SparseRows&, const Regression&);
  void (*row_residuals[2])(const SparseRows&, const RowResiduals&);

  void (*project)(const SparseRows&, const Elimination&, const Disturbance&);
  void (*project_pairs)(const SparseRows&, const Elimination&, const ColumnPairs&);

  // For values in single precision. Returns the rows' loss afterwards.
  double (*solve_weighted_rows)(const SparseRows&, const WeightedRows&);
  Index (*count_at_least)(const float* values, Index size, float level);

  // For each entry: the sum of the outer products there; or its regressors for the factors of one
  // axis, laid out as the features of a Regression.
  void (*outer_values)(const OuterProducts&, double* values);
  void (*outer_features)(const OuterProducts&, Index skipped_axis, Index stride, double* features);
  // With J the derivative of those sums by the factors: out += J^T weights; out += J^T J direction.
  void (*outer_adjoint)(const OuterProducts&, const double* weights, double* out);
  void (*outer_normal)(const OuterProducts&, const double* direction, double* out);

  void (*padded_product)(const PaddedProduct&);
  void (*reflect)(const Reflection&);

  void (*product)(const Product&);
  // Real, then complex. Reads the lower triangle; the values descend.
  void (*hermitian_eigen[2])(Index size, const double* matrix, double* values, double* vectors);

  template <class T>
  auto& in() {
    if constexpr (std::is_same_v<T, float>)
      return single;
    else
      return twice;
  }
  template <class T>
  const auto& in() const {
    return const_cast<Kernels*>(this)->in<T>();
  }
};

void add_loss_kernels(Kernels&);
void add_dense_kernels(Kernels&);
void add_diffraction_kernels(Kernels&);
void add_scan_kernels(Kernels&);
void add_reflection_kernels(Kernels&);
void add_sparse_kernels(Kernels&);
void add_algebra_kernels(Kernels&);
void add_regression_kernels(Kernels&);
void add_projection_kernels(Kernels&);
void add_sampled_kernels(Kernels&);
void add_tile_kernels(Kernels&);
void add_implicit_kernels(Kernels&);
void add_outer_product_kernels(Kernels&);
void add_padded_product_kernels(Kernels&);

// The table in use; see level.hpp.
const Kernels& kernels();

}  // namespace ff
