// A linear map as a descent uses it: with a whitening of its columns, and through a coarse copy for
// as long as that is accurate enough. It counts its passes.
#pragma once

#include "operators/geometry.hpp"
#include "operators/refinement.hpp"
#include "optimize/monitor.hpp"

namespace ff {

class Conditioned {
 public:
  // Without `may_be_coarse` every product is exact.
  Conditioned(const Operator& op, Monitor& monitor, bool may_be_coarse, bool counts_passes = true);
  // The same map for side work.
  Conditioned(const Conditioned& other, Monitor& monitor);

  const Operator& op;

  const Geometry& geometry() const { return *geometry_; }
  // Evens out the columns, and leaves the rows with the weights that the loss gives them.
  void whiten(Random random);

  Sums evaluate(const Vector& x, const Loss& loss, Vector* gradient) const;
  Vector forward(const Vector& x) const;
  // To within that root mean square error, whatever the coarse copy allows.
  Vector forward(const Vector& x, double error);
  Vector adjoint(const Vector& residuals) const;

  // `misfit` is the root mean square error that the products may have.
  bool is_too_rough(const Vector& x, double misfit, bool final) const;
  void sharpen(const Vector& x);

 private:
  void count(double passes) const;

  Monitor& monitor_;
  bool counts_passes_;
  std::shared_ptr<const Geometry> geometry_ = std::make_shared<Geometry>();
  Refinement refinement_;
};

}  // namespace ff
