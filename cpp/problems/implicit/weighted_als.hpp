// Weighted alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008):
//   loss = sum over all cells of c (p - u . v)^2 + regularization (|U|^2 + |V|^2),
// with p = 1 and c = confidence * strength at a click, and p = 0 and c = 1 elsewhere.
//
// The empty cells enter only through V^T V and U^T U. After each half sweep the factors are
// balanced, so that both of these are the same diagonal matrix. That leaves the product as it is,
// minimises the penalty, and makes a row's system a diagonal plus one term for each click.
#pragma once

#include "problems/implicit/clicks.hpp"
#include "problems/lowrank/factors.hpp"

namespace ff {

struct Weighting {
  double confidence, regularization;
};

// One factor for each line, in single precision and padded with zeros.
struct PaddedFactors {
  Index count = 0, width = 0;
  Buffer<float> values;

  PaddedFactors(Index count, Index rank);
  PaddedFactors copy() const;

  float* row(Index line) { return values.data() + line * width; }
  const float* row(Index line) const { return values.data() + line * width; }

  // With a column for each line.
  auto matrix() { return Eigen::MatrixXf::Map(values.data(), width, count); }
  auto matrix() const { return Eigen::MatrixXf::Map(values.data(), width, count); }
};

class WeightedAls {
 public:
  // Of rank 0.
  WeightedAls(Index users, Index items) : users_(users, 0), items_(items, 0) {}
  WeightedAls copy() const;

  // It falls as the regularization shrinks components to nothing.
  Index rank() const { return values_.size(); }
  const PaddedFactors& users() const { return users_; }
  const PaddedFactors& items() const { return items_; }
  Factors estimate() const;

  // Drops the weakest components, or adds random ones of that singular value to the items.
  void resize(Index rank, double value, Random& random);

  // Users, then items. Returns the loss. No relaxation between 0 and 2 can raise it.
  double sweep(const Clicks& clicks, const Weighting& weighting, double relaxation);

 private:
  double update(const ClickLines& lines, PaddedFactors& own, const PaddedFactors& other,
                const Weighting& weighting, double relaxation) const;
  void balance(PaddedFactors& updated, PaddedFactors& other);

  PaddedFactors users_, items_;
  Vector values_;  // the singular values of the product, and the diagonal of both Gram matrices
};

struct FoldedUsers {
  Matrix factors;  // a row for each user
  double loss;     // of their cells and factors
};

// The users that minimise the loss for fixed items, which have a row each.
FoldedUsers fold_in_users(const ClickLines& users, const Matrix& items, const Weighting& weighting);

}  // namespace ff
