// The model for tensors that are no short sum of outer products: a Gaussian field whose covariance
// along each axis is learnt (the array normal model; Hoff, 2011). It is a Tucker model of full rank
// in which each coefficient is shrunk by its own variance.
#pragma once

#include "operators/operator.hpp"
#include "problems/tensor/kriging.hpp"
#include "problems/tensor/task.hpp"

namespace ff {

class SeparableModel {
 public:
  // Whether the grid of all cells takes memory in proportion to the entries, and not too much.
  static bool suits(const TensorEntries& entries);

  SeparableModel(const TensorTask& task, const PowerTransform& transform);
  // The same fit, as a start on another scale.
  SeparableModel on_scale(const PowerTransform& transform) const;

  // Alternates the mean and the covariances, until the held-out entries gain little.
  void learn();
  // Fits the held-out entries too.
  void finish();

  const PowerTransform& transform() const { return transform_; }
  Vector losses() const { return task_->losses(values(task_->held_out_cells()), transform_); }

  // On the modelled scale.
  Vector values(const Cells& cells) const;
  Vector dense() const;
  SeparablePrior prior() const;

 private:
  void load(Index count);
  void solve(const Kriging& kriging, Field& coefficients, double accuracy, int most_steps);
  void update_prior(const Kriging& kriging, const Field& coefficients);
  double squared_error() const;

  const TensorTask* task_;
  PowerTransform transform_;
  Grid grid_;
  // The fields and the prior are of (modelled value - centre) / deviation.
  double centre_ = 0, deviation_ = 1;
  Field mask_, values_, mean_;
  SeparablePrior prior_;
  double error_ = 1;  // the mean square over the held-out entries
};

// The variance of the estimate in every cell of a tensor, in row-major order, if it was fitted
// to `seen` under that prior.
Vector separable_variances(const Cells& seen, const SeparablePrior& prior, Random& random);

}  // namespace ff
