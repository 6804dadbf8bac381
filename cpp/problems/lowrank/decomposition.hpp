// One run of block Lanczos towards a truncated SVD, and what it can tell of its own error.
#pragma once

#include "linalg/lanczos.hpp"
#include "operators/operator.hpp"

namespace ff {

// The leading eigenvectors of A^H A, or with `psd` of A, among the vectors orthogonal to `locked`.
template <class Scalar>
class Decomposition {
 public:
  using Dense = MatrixOf<Scalar>;

  struct Problem {
    const Operator* op;
    Index rank;
    bool psd;
    Dense locked = {};
    double locked_top = 0;  // the largest eigenvalue among those
  };

  Decomposition(Problem problem, Index width, Random random, const Dense& start = {});

  // Looking at the Ritz values can cost more than a pass, so passes come in runs. This is how many
  // more it should take to be accurate, as far as the values so far can tell.
  double passes_needed(double tol);
  // `source` is the operator, or a rough version of it.
  void multiply(const Operator& source);

  bool started() const { return lanczos_.started(); }
  Vector values() { return lanczos_.values().head(problem_.rank).cwiseMax(0); }
  Dense vectors();
  // The sum of squares that the estimate explains.
  double explained() { return problem_.psd ? values().squaredNorm() : values().sum(); }

  bool accurate(double tol) { return excess(tol) <= 1; }
  // Whether a value that matters has been found as often as this block can find it, so that further
  // copies may be hidden.
  bool may_miss_copies(double tol);
  // How much of the estimate lies outside the span of these orthonormal vectors.
  double share_outside(const Dense& span);

 private:
  using Math = Algebra<Scalar>;

  Index width() const { return lanczos_.block().cols(); }
  bool has_seen_rest() const { return lanczos_.dimension() > std::max(problem_.rank, width()); }
  bool is_polished();
  double rounding();
  double excess(double tol);
  void deflate(Dense& vectors) const;

  Problem problem_;
  Lanczos<Scalar> lanczos_;
};

}  // namespace ff
