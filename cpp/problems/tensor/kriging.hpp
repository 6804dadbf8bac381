// The mean of a Gaussian field on a grid, given noisy values at some cells. The field's covariance
// is separable: the Kronecker product of one matrix for each axis (Saatci, 2011).
//
// In the product Q of those matrices' eigenvectors, with eigenvalues L and the mask M, the mean has
// the coefficients w for which (noise / L + Q^T M Q) w = Q^T M y. For gaps at random places, Q^T M
// Q is near the share of cells that are seen, which gives the preconditioner.
#pragma once

#include "linalg/algebra.hpp"
#include "problems/tensor/grid.hpp"

namespace ff {

struct SeparablePrior {
  std::vector<Matrix> covariances;  // by axis of the grid
  double noise;                     // a variance
};

class Kriging {
 public:
  // `mask` is 1 where there is a value, and else 0. It must outlive this.
  Kriging(const Grid& grid, const SeparablePrior& prior, const Field& mask);

  const std::vector<Algebra<double>::Eigenpairs>& axes() const { return axes_; }
  const Field& spectrum() const { return spectrum_; }
  double share_seen() const { return share_seen_; }

  // Improves `mean` by conjugate gradients, until a step changes the cells by a mean square below
  // `least_change`. Leaves its coefficients in `coefficients`, and returns the steps taken.
  int solve(const Field& values, Field& mean, Field& coefficients, double least_change,
            int most_steps) const;

  // The variance of the mean's error in each cell, from fields that are drawn from the prior,
  // measured and estimated again.
  Field variances(Random& random) const;

 private:
  const Grid& grid_;
  const Field& mask_;
  double noise_, share_seen_;
  std::vector<Algebra<double>::Eigenpairs> axes_;
  std::vector<Eigen::MatrixXf> to_cells_, to_coefficients_;
  Field spectrum_;
};

// Calls body(range) on parts of a field, in parallel, and adds up what it returns.
template <class Body>
double sum_over(const Field& field, const Body& body) {
  constexpr Index kRun = 2048;  // Sums in single precision are kept short.
  return parallel_sum(field.size(), kVectorGrain, [&](Range range) {
    double total = 0;
    for (Index first = range.begin; first < range.end; first += kRun) {
      total += body(Eigen::seqN(first, std::min(kRun, range.end - first)));
    }
    return total;
  });
}

}  // namespace ff
