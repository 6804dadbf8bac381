// Bringing sampled data to about unit size, and answers back.
#pragma once

#include "data/samples.hpp"
#include "problems/lowrank/factors.hpp"

namespace ff {

// The user's entry in column j is scale[j] * (the stored one + centre.col(j)).
class Units {
 public:
  // Rescales `samples`. Columns get scales of their own if that is allowed and they differ widely.
  Units(Samples& samples, bool centred, bool columns_may_differ);

  Vector scale;
  Matrix centre;
  bool by_column = false;
  double common = 1;       // the root mean square scale of an entry
  double energy = 0;       // sum of squares of the stored entries, with their centres
  double user_energy = 1;  // the same of the user's entries, over common^2; 1 if they are all 0

  // Puts the centres back into the data.
  void uncentre(Samples& samples);

  Factors to_user(Factors factors) const;
  Factors from_user(Factors factors) const;

 private:
  void scale_columns(Factors& factors, const Vector& factor) const;
};

// The same estimate with its offsets as two more columns of the factors.
Factors absorb_offsets(const Factors& factors);

// Moves the means of the factors into the offsets that there are, and the row offsets' mean into
// the column offsets.
void centre_factors(Factors& factors);

}  // namespace ff
