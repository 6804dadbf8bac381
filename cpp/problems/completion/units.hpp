// Bringing sampled data to about unit size and to one orientation, and answers back.
//
// The columns of the stored matrix are the lines that are in different units, if any are, and else
// the shorter side. So a matrix and its transpose are the same problem from here on.
#pragma once

#include "problems/completion/beliefs.hpp"

namespace ff {

// Up to transposition, the user's entry in column j is scale[j] * (the stored one + centre.col(j)).
class Units {
 public:
  struct Options {
    bool centred;
    bool may_transpose;
    bool lines_may_differ;
  };

  // Rescales `samples`, and may transpose them.
  Units(Samples& samples, const Options& options);

  bool transposed = false;
  bool by_column = false;  // the scales differ
  Vector scale;
  Matrix centre;
  double common = 1;       // the root mean square scale of an entry
  double energy = 0;       // sum of squares of the stored entries, with their centres
  double user_energy = 1;  // the same of the user's entries, over common^2; 1 if they are all 0

  // Takes other centres out of the data.
  void recentre(Samples& samples, const Matrix& wanted);

  Factors to_user(Factors factors) const;
  Factors from_user(Factors factors) const;
  // Gives beliefs about the stored matrix these units, and the user's orientation.
  void describe(Beliefs& beliefs) const;

 private:
  void scale_columns(Factors& factors, const Vector& factor) const;

  Fences fences_;
};

// Brings new rows to the stored units of a fit, and sets their own if the old rows had such.
void store_new_rows(Samples& samples, FittedSide& rows, const FittedSide& cols);

// The sum of the squares of the values, over unit^2.
double energy_of(const Lines& lines, double unit);

}  // namespace ff
