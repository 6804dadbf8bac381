#include "linalg/canonical.hpp"

#include "linalg/algebra.hpp"

namespace ff {

Complex canonical_phase(const Eigen::Ref<const Vector>& x, bool complex) {
  const double peak = x.cwiseAbs().maxCoeff();
  if (!(peak > 1e-300)) return 1;
  return with_field(complex, [&]<class S>(S) {
    const auto entries =
        as_matrix<S>(x.data(), x.size() / kParts<S>, 1).col(0).array() * (1 / peak);
    // Each rule gives way to the next where rounding could tip it.
    const double energy = entries.abs2().sum(), faint = 1e-4 * std::sqrt(energy);
    const Complex squares = entries.square().sum();
    Complex pointer = entries.sum();
    const Complex axis =
        std::abs(squares) > 1e-4 * energy ? std::polar(1.0, -std::arg(squares) / 2) : 0;
    const auto decides = [&](Complex z) {
      return (axis == 0.0 ? std::abs(z) : std::abs((z * axis).real())) > faint;
    };
    for (Index j = 0; j < entries.size() && !decides(pointer); ++j) pointer = entries[j];
    if (axis == 0.0) return std::polar(1.0, -std::arg(pointer));
    return (pointer * axis).real() < 0 ? -axis : axis;
  });
}

void canonicalize(Vector& x, bool complex, Index rank) {
  const Index length = x.size() / rank;
  with_field(complex, [&]<class S>(S) {
    auto vectors = as_matrix<S>(x.data(), length / kParts<S>, rank);
    if (const double peak = rank > 1 ? x.cwiseAbs().maxCoeff() : 0; peak > 1e-300) {
      const MatrixOf<S> scaled = vectors / peak;
      vectors = Algebra<S>::times(
          vectors, Algebra<S>::hermitian_eigen(Algebra<S>::inner(scaled, scaled)).vectors);
    }
    for (Index r = 0; r < rank; ++r) {
      const Complex phase = canonical_phase(x.segment(r * length, length), complex);
      if constexpr (kParts<S> == 2)
        vectors.col(r) *= phase;
      else
        vectors.col(r) *= phase.real();
    }
  });
}

}  // namespace ff
