// The leading eigenvectors of A^H diag(weights) A, from which spectral starts are made.
#pragma once

#include "operators/operator.hpp"
#include "optimize/monitor.hpp"

namespace ff {

struct Eigenspace {
  Vector vectors;  // one after another, each of norm 1
  Vector values;
  double residual = 1;  // the largest |M v - value v|, relative to the spread of the spectrum
};

// By Lanczos, to a residual of `tol`. Only the real components where `free` is 1 may be non-zero,
// if that is given. Each product is an iteration of `monitor`, shown as the vectors times `scale`.
Eigenspace leading_eigenspace(const Operator& op, const double* weights, Index count,
                              const Vector& free, double tol, Monitor& monitor, Random random,
                              double scale = 1);

// By the power method, which finds the eigenvalue of largest magnitude once `shift` is added to
// all. Stops at `tol`, which may be 0, or when the monitor says so.
Eigenspace power_iteration(const Operator& op, const double* weights, Vector start, double shift,
                           double tol, Monitor& monitor, double scale = 1);

}  // namespace ff
