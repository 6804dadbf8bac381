// The range that a real quantity evidently keeps to: it is not negative, or its values pile up at
// an end, as ratings do at five stars.
//
// Clipping to a true bound never hurts. To a false one it does, but rarely: one more value passes
// the least of n with probability 1 / (n + 1), and for a Gaussian of deviation s by about 0.4 s, so
// the expected squared harm is about s^2 / (3 n). A bound is therefore taken only where the fit's
// own error e dwarfs that, which is when n e^2 / s^2 is large, and never for an exact fit.
#pragma once

#include <cmath>
#include <utility>
#include <vector>

#include "linalg/vectors.hpp"

namespace ff {

struct Bounds {
  Vector low, high;  // for each column; infinite where there is none
};

// What the bounds need to know of the fit.
struct FitSummary {
  Index rows, cols, entries, rank;
  Vector noise;  // for each column; 0 for exact data
};

// Takes in the entries of a matrix one by one, in any order.
class RangeSurvey {
 public:
  explicit RangeSurvey(FitSummary fit);

  // Such a fit gets no bounds, so its entries need not be read.
  bool is_of_exact_fit() const { return fit_.noise.maxCoeff() == 0 && !is_saturated(); }

  void add(Index col, double value) {
    Column& column = columns_[col];
    if (column.count++ == 0) column.origin = value;
    const double deviation = (value - column.origin) * column.inverse_noise;
    column.sum += deviation;
    column.squares += deviation * deviation;
    column.lowest.add(-value, 1);
    column.highest.add(value, 1);
  }

  Bounds evident_bounds() const;

 private:
  // The greatest of some values, and how many equal it. The lowest is that of their negatives.
  struct End {
    double value = -INFINITY;
    Index ties = 0;

    void add(double other, Index count) {
      if (other > value) *this = {other, 0};
      ties += other == value ? count : 0;
    }
  };

  struct Column {
    Index count = 0;
    End lowest, highest;
    // Moments about the first value and in units of the noise, so that any scale and mean will do.
    double origin = 0, inverse_noise = 0, sum = 0, squares = 0;
  };

  bool is_saturated() const;
  static std::pair<double, double> range_of(const Column& column, double safety);

  FitSummary fit_;
  std::vector<Column> columns_;
};

}  // namespace ff
