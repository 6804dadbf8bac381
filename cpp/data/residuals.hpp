// The residual M - U V^T of a real matrix with gaps, which is never stored. An entry is kept if it
// is within max(its row's limit, its column's limit), and is otherwise an outlier.
#pragma once

#include <memory>

#include "data/samples.hpp"

namespace ff {

struct Limits {
  Vector rows, cols;
  bool clip = false;  // outliers count as the limit, with their sign, rather than as 0
};

struct Approximant {
  const Matrix &left, &right;
};

// With C the kept residuals: C times the right multipliers, C^T times the left ones, and in the
// last kTallies columns each line's tallies.
struct Trimmed {
  Matrix rows, cols;
};

struct Outliers {
  std::vector<std::int64_t> starts = {0};
  std::vector<std::int32_t> columns;
  std::vector<double> values;
};

class Residuals {
 public:
  virtual ~Residuals() = default;

  Index rows = 0, cols = 0;
  double gain = 1;       // on the user's entries
  double precision = 0;  // of a residual, relative to the entries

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
  virtual std::vector<double> sample() const = 0;

  // Moves to faster arithmetic, or to more precise, if there is any.
  virtual void roughen() {}
  virtual bool sharpen() { return false; }
};

// Row-major; a complex matrix is taken as twice as many real columns. `observed` may be null.
std::unique_ptr<Residuals> dense_residuals(const MatrixView& matrix, const MatrixView* observed);
std::unique_ptr<Residuals> sampled_residuals(Samples samples);

}  // namespace ff
