// Linear algebra on tall or small matrices of doubles, real or complex.
#pragma once

#include <optional>

#include "linalg/vectors.hpp"

namespace ff {

template <class Scalar>
struct Algebra {
  using Dense = MatrixOf<Scalar>;
  using View = Eigen::Ref<const Dense>;

  // Tall operands, on the team and at the full vector width.
  static Dense inner(const View& a, const View& b);  // a^H b
  static Dense times(const View& a, const View& b);
  static void add_product(Eigen::Ref<Dense> c, double alpha, const View& a, const View& b);

  // Makes the columns of `block` orthonormal, and orthogonal to those of `basis`, which are. Lost
  // directions are replaced by random ones.
  static void orthonormalize(Dense& block, const View& basis, Random& random);

  // Orthonormal columns that span those of `a`, and no more of them than fit.
  static Dense basis_for(const View& a);

  struct Eigenpairs {
    Vector values;  // descending
    Dense vectors;
  };
  static Eigenpairs hermitian_eigen(const Dense& a);

  struct Singular {
    Dense left;
    Vector values;  // descending
    Dense right;
  };
  static Singular svd(const Dense& square);
  // Of left right^H, without forming it. The vectors are orthonormal.
  static Singular svd_of_product(const View& left, const View& right);

  // For Hermitian a >= 0: its inverse, with the eigenvalues floored at `floor` times the largest;
  // and some c with c c^H = a.
  static Dense inverse(const Dense& a, double floor = 1e-15);
  static Dense root(const Dense& a);

  // min |a Q - b| over unitary Q.
  static double rotation_distance(const View& a, const View& b);
};

// The lower Cholesky factor, if the matrix is positive definite.
std::optional<Matrix> cholesky(Matrix a);

}  // namespace ff
