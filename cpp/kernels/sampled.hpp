// Arguments of the kernels on sampled entries and on residual tiles.
#pragma once

#include <cstdint>

#include "kernels/storage.hpp"

namespace ff {

// Symmetric matrices are stored as their lower triangle, row by row.
constexpr Index triangle(Index size) { return size * (size + 1) / 2; }
constexpr Index packed(Index a, Index b) { return a >= b ? triangle(a) + b : triangle(b) + a; }

// Of the residuals of a row or a column, those within their limits being kept: the sum of
// log2 min(|r| + limit / kLevelFloor, limit), the number kept and their sum of squares.
enum Tally { kLogSum, kKept, kEnergy, kTallies };
constexpr double kLevelFloor = 256;

// What a residual adds to the sums of a pass, if it is within its limit and if it is beyond.
enum class Influence {
  kTrim,   // itself; 0
  kClip,   // itself; the limit, with its sign
  kCount,  // 1; 0
};

// For each row: residuals r = y - own . f over its entries, and the sum of r f.
struct RowResiduals {
  const double *own, *features;  // both of `width`, which the features are padded from
  Index width, feature_stride;
  double* sums;  // by row, of `width`; may be null
  // Optional: only residuals within max(row limit, column limit) count.
  const double *row_limits = nullptr, *column_limits = nullptr;
  Influence influence = Influence::kTrim;
  double* tallies = nullptr;    // by row; optional
  double* residuals = nullptr;  // of all entries from the first row on; optional
};

// Rows of `length` numbers from a dense matrix; `observed`, if given, holds a byte for each.
struct TileSource {
  const char* data;
  const std::uint8_t* observed;
  Index stride, observed_stride, rows, length;
  double gain;
  const double *row_gain, *col_gain;  // optional, together
};

}  // namespace ff
