// The largest algebraic eigenvalues of a Hermitian map: block Lanczos with full
// reorthogonalisation and thick restarts. The caller multiplies `block()` and calls `tell`.
#pragma once

#include "linalg/algebra.hpp"

namespace ff {

template <class Scalar>
class Lanczos {
 public:
  using Dense = MatrixOf<Scalar>;

  // The first block is `start` where given, and random elsewhere. No eigenvalue is found more than
  // `width` times.
  Lanczos(Index size, Index wanted, Index width, Random random, const Dense& start = {});

  const Dense& block() const { return block_; }
  void tell(Dense products);

  bool started() const { return used_ > 0; }
  Index dimension() const { return used_; }
  // The basis spans the whole space, so the answer is exact.
  bool exhausted() const { return used_ == basis_.rows(); }

  // All Ritz values, descending; the wanted Ritz vectors; and |A v - value v| for each of those.
  // The dimension must have reached the number wanted.
  const Vector& values();
  Dense vectors();
  Vector residuals();
  // The map times the wanted Ritz vectors, which costs no product.
  Dense images();

 private:
  using Math = Algebra<Scalar>;
  const typename Math::Eigenpairs& ritz();
  void restart();

  Index wanted_, capacity_, used_ = 0;
  Random random_;
  Dense basis_, block_;
  Dense projected_, coupling_;  // the map takes `basis` to basis projected + block coupling
  typename Math::Eigenpairs ritz_;
};

}  // namespace ff
