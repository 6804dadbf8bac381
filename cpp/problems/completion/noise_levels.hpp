// How the noise differs from line to line. The logs of the lines' variances are taken to be normal,
// and each is shrunk by empirical Bayes (Efron and Morris, JASA 70, 1975).
#pragma once

#include "linalg/vectors.hpp"

namespace ff {

// For each line, a sum of squares in units of the common variance, and its degrees of freedom.
struct ChiSquares {
  Vector sums;
  Vector freedom;
};

struct NoiseLevels {
  double mean = 0;    // of the logs
  double spread = 0;  // their variance, beyond what chance explains

  static NoiseLevels among(const ChiSquares& lines);

  // Each line's precision, over that of a typical line.
  Vector weights(const ChiSquares& lines) const;
  // The expectation of each line's variance, over the common one.
  Vector variances(const ChiSquares& lines) const;
};

}  // namespace ff
