// The Gauss-Newton equations of a completion, with the unknowns of the longer side eliminated.
//
// If the joint normal matrix is [A B; B^T D], where A and D have a block for each line, the reduced
// one is the Schur complement H = D - B^T A^-1 B. It is solved by conjugate gradients, at one pass
// over the entries each, until those have cost as much as a Cholesky factor would; from then on by
// that. Unknowns are multiplied by the root of their line's weight, and have a column for each
// line.
#pragma once

#include <utility>

#include "problems/completion/variational.hpp"

namespace ff {

// Roughly, in cycles.
double cholesky_cost(double order);

class ReducedSystem {
 public:
  // Both sides of the model must have been updated at their present means. Its long side must stay
  // as it is while this is in use. `prefers_dense` carries what one system has learnt to the next.
  ReducedSystem(const Variational& model, bool& prefers_dense);

  // Solves (H + damping M) x = b from the start in x, where M has the same block for every line.
  void solve(const Matrix& b, double damping, double tolerance, Matrix& x);

  // J^T (s - what the long side absorbs of it), for changes s = J x + shocks in the fitted values.
  // See `Disturbance` for the shocks and the responses, which may be null.
  Matrix project(const Matrix& x, const double* shocks, Matrix* responses);

  // Over the data, since the last call.
  double take_passes() { return std::exchange(passes_, 0); }

 private:
  Matrix apply(const Matrix& x, double damping);
  Matrix precondition(const Matrix& residual) const;
  bool solve_iteratively(const Matrix& b, double damping, double tolerance, Matrix& x);
  void assemble();
  bool solve_densely(const Matrix& b, double damping, Matrix& x);
  Elimination elimination(Index first_row) const;

  const Lines& lines_;  // of the long side
  const Side& long_;
  const Side& short_;
  const Index size_;
  Index stride_;
  Buffer<double> long_features_;
  Buffer<double> short_features_;
  Vector ridges_;  // by line of the short side
  Matrix metric_;

  bool& prefers_dense_;
  double dense_cost_;  // in iterations, less those that have been spent
  Matrix dense_;
  std::optional<Matrix> factor_;
  double factor_damping_ = -1;
  double passes_ = 0;
};

}  // namespace ff
