// The residual M - U V^T of a real matrix with gaps, which is never stored. An entry is kept if it
// is within max(its row's limit, its column's limit), and is otherwise an outlier.
#pragma once

#include <memory>

#include "data/samples.hpp"

namespace ff {

struct Limits {
  Vector rows, cols;
  Influence influence = Influence::kTrim;

  static Limits uniform(Index rows, Index cols, double limit) {
    return {Vector::Constant(rows, limit), Vector::Constant(cols, std::min(limit, 0.0))};
  }
};

struct Approximant {
  const Matrix &left, &right;
};

// With C the kept residuals: C times the right multipliers, C^T times the left ones, and in the
// last kTallies columns each line's tallies.
struct Trimmed {
  Matrix rows, cols;
};

// Compressed sparse rows.
struct Outliers {
  std::vector<std::int64_t> starts = {0};
  std::vector<std::int32_t> columns;
  std::vector<double> values;

  // The rows of all the parts, in order. Each is freed once it has been copied.
  static Outliers stacked(std::vector<Outliers> parts);
};

class Residuals {
 public:
  virtual ~Residuals() = default;

  // The matrix is real and row-major. A column-major one is seen as its transpose, and a complex
  // one as its real and imaginary parts, in alternate columns.
  Index rows = 0, cols = 0;
  bool transposed = false, complex = false;

  bool is_complete = false;  // `sample` has found that there is no gap
  double gain = 1;           // on the user's entries
  double precision = 0;      // of a residual, relative to the entries

  Vector row_gain, col_gain;  // further factors on the entries; empty if there are none

  bool has_line_gains() const { return row_gain.size() > 0; }
  // Multiplies those.
  virtual void rescale(const Vector& by_row, const Vector& by_col) {
    row_gain = has_line_gains() ? row_gain.cwiseProduct(by_row) : by_row;
    col_gain = col_gain.size() ? col_gain.cwiseProduct(by_col) : by_col;
  }

  // One pass. Either set of multipliers may have no columns.
  virtual void trim(const Approximant& fit, const Limits& limits, const Approximant& multipliers,
                    Trimmed& out) const = 0;

  // Limits that make outliers of the entries among the largest `fraction` of both their lines.
  virtual Limits cuts(const Approximant& fit, double fraction) const = 0;

  virtual Outliers outliers(const Approximant& fit, const Limits& limits) const = 0;

  // Magnitudes of some observed entries, without the gain. Throws if the matrix has an infinity.
  virtual std::vector<double> sample() = 0;

  // Moves to faster arithmetic, or to more precise, if there is any.
  virtual void roughen() {}
  virtual bool sharpen() { return false; }
};

// A complex matrix must be row-major. `observed` is null, or has the matrix's layout.
std::unique_ptr<Residuals> dense_residuals(const MatrixView& matrix, const MatrixView* observed);
// Unstored entries are zeros. The columns of each row ascend.
std::unique_ptr<Residuals> zero_filled_residuals(const SparseRows& matrix, Storage storage,
                                                 Index cols);
// Unlisted entries are gaps.
std::unique_ptr<Residuals> sampled_residuals(const Triplets& entries);

}  // namespace ff
