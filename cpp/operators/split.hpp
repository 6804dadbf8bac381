// An operator that can only form whole products: its sweep is forward, loss, adjoint.
#pragma once

#include <memory>

#include "operators/operator.hpp"

namespace ff {

class SplitOperator : public Operator {
 public:
  void sweep(const Sweep& sweep) const override;

  // Finds `gain`, and `diagonal_gram` if there is one, from a few products. Throws if they are not
  // finite.
  void probe();

 protected:
  // Shared, so that a view which a callback keeps of it never dangles.
  using Vectors = std::shared_ptr<Vector>;

  // out = the user's matrix, or its adjoint, times several vectors; interleaved on both sides.
  // `out` has its size already, and `in` may be overwritten.
  virtual void multiply(const Vectors& in, const Vectors& out, bool adjoint) const = 0;

 private:
  Sums rewrite(const Loss& loss, Index rank, double* products) const;

  // Kept from sweep to sweep: at the size of the data, fresh pages cost as much as the loss.
  PerWorker<Vectors> products_;
};

}  // namespace ff
