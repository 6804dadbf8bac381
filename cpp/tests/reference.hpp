// A matrix in plain loops, and the comparison of an operator's sweep with it.
#pragma once

#include "operators/operator.hpp"

namespace ff::test {

struct Reference {
  Index rows, cols;
  bool complex;
  std::vector<Complex> entries = std::vector<Complex>(rows * cols);

  Complex& operator()(Index i, Index j) { return entries[i * cols + j]; }
  Complex operator()(Index i, Index j) const { return entries[i * cols + j]; }
};

// Checks that `op` is `gain` times the matrix, within a relative `tolerance`: its products, loss
// and adjoint, at several ranks and numbers of columns, alone and on a team.
void check_sweeps(const Operator& op, const Reference& matrix, double gain, double tolerance);

}  // namespace ff::test
