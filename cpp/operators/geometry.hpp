// Weights on the rows and a change of variables x = W z under which an operator looks Gaussian:
// rows of equal norm, and W^T A^H diag(balance) A W close to `rows` times the identity.
#pragma once

#include "operators/operator.hpp"

namespace ff {

struct Geometry {
  Buffer<double> balance;  // empty if all rows are alike
  bool uneven = false;     // whether the balance matters
  bool isometric = false;  // the whitening is exact
  bool singular = false;   // some combination of the columns is lost in rounding

  // W = diag(scale) (I + directions diag(shrink) directions^T) factor^-T, on each vector of an
  // unknown. Any part may be empty. A zero scale holds that component at 0.
  Vector scale, shrink;
  Matrix directions, factor;

  bool is_identity() const { return scale.size() + shrink.size() + factor.size() == 0; }
  const double* balance_if_uneven() const { return uneven ? balance.data() : nullptr; }

  // What evens out that row, if the balance matters.
  double row_gain(Index row) const { return uneven ? std::sqrt(balance[row]) : 1; }

  void to_signal(Vector& z) const;         // W z
  void to_whitened(Vector& x) const;       // W^-1 x
  void pull_back(Vector& gradient) const;  // W^T gradient

  // The root mean square gain of W.
  double stretch() const;
  // How much larger a random error is, relative to x, than it is relative to z.
  double amplification(const Vector& x) const;

  // How much more noise of one size on every row harms, than it would if they were even.
  double cost_of_uneven_rows(double unknowns) const;

  void set_balance(const double* row_energy, Index rows);
  // Whitens by the squared column norms, within `free`, which may be empty.
  void set_scale(const Vector& column_energy, const Vector& free, Index rows);
};

// What costs no pass over the data.
Geometry plain_geometry(const Operator& op, const Vector& free);

}  // namespace ff
