// Data for a linear measurement, with its gaps, brought to a root mean square of 1.
#pragma once

#include "linalg/vectors.hpp"

namespace ff {

struct Data {
  Vector values;   // planar: all the rows of one real component, then those of the next
  Vector weights;  // one for each row; 0 drops it
};

struct Targets {
  // `data` is interleaved, with NaN where missing.
  Targets(Vector data, Index rows, bool complex);

  Data data() const { return {values, weights.size() ? weights : Vector::Ones(rows)}; }
  // Other data in the same units.
  Targets with(Data data) const;

  bool is_zero() const { return informative == 0; }
  double relative(double misfit) const { return std::sqrt(misfit / count); }

  Index rows;
  Vector values;   // planar; 0 where missing
  Vector weights;  // empty if all are 1
  double unit = 1;
  double count;        // the sum of the weights
  double informative;  // real numbers that are not zero, as those are that the model cannot reach
};

}  // namespace ff
