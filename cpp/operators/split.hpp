// An operator that can only form whole products: its sweep is forward, loss, adjoint.
#pragma once

#include "operators/operator.hpp"

namespace ff {

class SplitOperator : public Operator {
 public:
  void sweep(const Sweep& sweep) const override;

  // Estimates `gain` from a few products. Throws if they are not finite.
  void probe_gain();

 protected:
  // The user's matrix, or its adjoint, times several vectors; interleaved on both sides.
  virtual Vector product(Vector in, bool adjoint) const = 0;
};

}  // namespace ff
