#include "linalg/lanczos.hpp"

namespace ff {

template <class Scalar>
Lanczos<Scalar>::Lanczos(Index size, Index wanted, Index width, Random random, const Dense& start)
    : wanted_(wanted), random_(random) {
  if (size <= std::max(wanted + 2 * width,
                       5 * wanted / 2)) {  // No room for a Krylov space: take everything at once.
    capacity_ = size;
    block_ = Dense::Identity(size, size);
  } else {
    const Index room = std::min(std::max(7 * width, 3 * wanted), wanted + width + 60);
    capacity_ = std::min(std::max<Index>(20, wanted + room), size - width);
    block_ = Dense::Zero(size, width);
    block_.leftCols(start.cols()) = start.cols() ? start : Dense(size, 0);
    Math::orthonormalize(block_, Dense(size, 0), random_);
  }
  basis_.resize(size, capacity_);  // Pages that a short run never touches cost nothing.
  projected_ = Dense::Zero(capacity_, capacity_);
  coupling_.resize(block_.cols(), 0);
}

template <class Scalar>
void Lanczos<Scalar>::tell(Dense products) {
  if (exhausted()) return;
  const Index width = block_.cols();
  if (used_ + width > capacity_) restart();
  basis_.middleCols(used_, width) = block_;
  used_ += width;
  const auto basis = basis_.leftCols(used_);
  const Dense shadow = Math::inner(basis, products);
  // The lower triangle. Its links to earlier blocks come from their products, not from these.
  projected_.block(used_ - width, 0, width, used_) << coupling_, shadow.bottomRows(width);
  ritz_ = {};
  if (exhausted()) return;
  Math::add_product(products, -1, basis, shadow);
  block_ = products;
  Math::orthonormalize(block_, basis, random_);
  coupling_ = Dense::Zero(width, used_);
  coupling_.rightCols(width) = Math::inner(block_, products);
}

template <class Scalar>
void Lanczos<Scalar>::restart() {
  const Index kept = std::min(capacity_ - block_.cols(),
                              wanted_ + std::max(block_.cols(), (capacity_ - wanted_) / 4));
  basis_.leftCols(kept) = Math::times(basis_.leftCols(used_), ritz().vectors.leftCols(kept));
  coupling_ = Math::times(coupling_, ritz().vectors.leftCols(kept));
  projected_.setZero();
  projected_.diagonal().head(kept) = ritz().values.head(kept).template cast<Scalar>();
  used_ = kept;
}

template <class Scalar>
auto Lanczos<Scalar>::ritz() -> const typename Math::Eigenpairs& {
  if (ritz_.values.size() == 0)
    ritz_ = Math::hermitian_eigen(projected_.topLeftCorner(used_, used_));
  return ritz_;
}

template <class Scalar>
const Vector& Lanczos<Scalar>::values() {
  return ritz().values;
}

template <class Scalar>
auto Lanczos<Scalar>::vectors() -> Dense {
  if (used_ == 0) return block_.leftCols(wanted_);
  return Math::times(basis_.leftCols(used_), ritz().vectors.leftCols(wanted_));
}

template <class Scalar>
Vector Lanczos<Scalar>::residuals() {
  if (exhausted()) return Vector::Zero(wanted_);
  return Math::times(coupling_, ritz().vectors.leftCols(wanted_)).colwise().norm();
}

template <class Scalar>
auto Lanczos<Scalar>::images() -> Dense {
  Dense result = vectors() * values().head(wanted_).asDiagonal();
  if (!exhausted())
    Math::add_product(result, 1, block_, Math::times(coupling_, ritz().vectors.leftCols(wanted_)));
  return result;
}

template class Lanczos<double>;
template class Lanczos<Complex>;

}  // namespace ff
