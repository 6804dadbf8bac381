// A smooth field as a sum of quadratic splines on grids of doubling spacing. With each spline
// scaled by its own curvature this is the multilevel preconditioner of Bramble, Pasciak and Xu,
// "Parallel multilevel preconditioners", Mathematics of Computation 55 (1990).
#pragma once

#include "operators/scene.hpp"

namespace ff::imaging {

// To a grid of half the spacing with those sides, and the adjoint of that.
LightMap refined(const LightMap& coarse, Index rows, Index cols);
LightMap coarsened(const LightMap& fine);

class Pyramid {
 public:
  Pyramid() = default;
  // `scales[l]` is on the grid of spacing 2^(l + 1), and is 0 where that takes no part.
  Pyramid(Index rows, Index cols, std::vector<LightMap> scales);

  Index size() const { return size_; }
  LightMap field(const double* coefficients) const;
  void pull_back(const LightMap& gradient, double* of_coefficients) const;

 private:
  Index rows_ = 0, cols_ = 0, size_ = 0;
  std::vector<LightMap> scales_;
  std::vector<Index> starts_;  // of each level's coefficients, or -1 if it has none
};

}  // namespace ff::imaging
