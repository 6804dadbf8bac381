// The range that a real quantity evidently keeps to: it is not negative, or its values pile up at
// an end, as ratings do at five stars.
//
// Clipping to a true bound never hurts. To a false one it does, but rarely: one more value passes
// the least of n with probability 1 / (n + 1), and for a Gaussian of deviation s by about 0.4 s, so
// the expected squared harm is about s^2 / (3 n). A bound is therefore taken only where the fit's
// own error e dwarfs that, which is when n e^2 / s^2 is large, and never for an exact fit.
#pragma once

#include "data/samples.hpp"
#include "linalg/vectors.hpp"

namespace ff {

// The entries of a real matrix, read where they lie, less those that its fit set aside.
struct KeptEntries {
  const MatrixView* matrix;  // or null, if they are the triplets
  const MatrixView* observed;
  Triplets triplets;
  // The row starts and sorted columns of those set aside; null if there are none.
  const std::int64_t* aside_starts = nullptr;
  const std::int32_t* aside_columns = nullptr;

  Index rows() const { return matrix ? matrix->rows : triplets.rows; }
  Index cols() const { return matrix ? matrix->cols : triplets.cols; }
};

// What the bounds need to know of the fit.
struct FitSummary {
  Index entries, rank;
  Vector noise;  // for each column; 0 for exact data
};

struct Bounds {
  Vector low, high;  // for each column; infinite where there is none
};

Bounds evident_bounds(const KeptEntries& data, const FitSummary& fit);

// Marks the rows that have an entry outside that range.
void mark_rows_beyond(const KeptEntries& data, double low, double high, bool* marks);

}  // namespace ff
