// Looking for further components in the kept residuals, by subspace iteration that rides on the
// solver's own passes. Rows and columns are first evened out, so that plain noise has singular
// values up to sqrt(rows) + sqrt(cols) and no further.
#pragma once

#include "problems/robust/separation.hpp"

namespace ff {

class ComponentSearch {
 public:
  // In evening out, each line counts as if it had `damping` times the mean energy more.
  ComponentSearch(const Separation& job, Index width, double damping, Random random);

  // The last columns of the next pass's multipliers.
  Matrix left_probes() const { return row_scale_.asDiagonal() * left_; }
  Matrix right_probes() const { return col_scale_.asDiagonal() * right_; }

  // Takes their products from that pass.
  void absorb(const Separation& job);
  int rounds() const { return rounds_; }

  struct Candidates {
    Matrix left, right;
    Vector strength;                    // singular values over the edge of the noise, descending
    Vector row_kurtosis, col_kurtosis;  // of the two vectors: 3 if normal
    Vector share;                       // of the kept residuals' energy
  };
  const Candidates& candidates() const { return candidates_; }

 private:
  Vector row_scale_, col_scale_;
  Matrix left_, right_, left_span_, right_span_;
  Candidates candidates_;
  Random random_;
  int rounds_ = 0;

  void aim(const Separation& job);
};

}  // namespace ff
