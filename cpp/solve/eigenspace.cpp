#include "solve/eigenspace.hpp"

#include "linalg/lanczos.hpp"

namespace ff {
namespace {

// `free` is applied by working on the free components alone.
template <class Scalar>
Eigenspace by_lanczos(const Operator& op, const double* weights, Index count, const Vector& free,
                      double tol, Monitor& monitor, Random random, double scale) {
  std::vector<Index> places;
  for (Index j = 0; j < free.size(); ++j) {
    if (free[j] > 0) places.push_back(j);
  }
  const Index length = free.size() ? std::ssize(places) : op.length(),
              size = length / kParts<Scalar>;
  const auto spread = [&](Vector packed) {
    if (free.size() == 0) return packed;
    const Index vectors = packed.size() / length;
    Vector full = Vector::Zero(vectors * op.length());
    as_matrix<double>(full.data(), op.length(), vectors)(places, Eigen::placeholders::all) =
        as_matrix<double>(packed.data(), length, vectors);
    return full;
  };

  Lanczos<Scalar> lanczos(size, count, count, random);
  Eigenspace found;
  while (monitor.may_continue()) {
    Vector products;
    op.evaluate(spread(flatten(lanczos.block())), {.weight = weights}, &products);
    monitor.count_passes(1);
    const Index vectors = lanczos.block().cols();
    if (free.size())
      products = flatten<double>(as_matrix<double>(products.data(), op.length(), vectors)(
          places, Eigen::placeholders::all));
    lanczos.tell(as_matrix<Scalar>(products.data(), size, vectors));
    const double range = lanczos.values().cwiseAbs().maxCoeff();
    found.residual = range > 0 ? lanczos.residuals().maxCoeff() / range : 0;
    const auto snapshot = [&] {
      return std::vector<Vector>{scale * spread(flatten(lanczos.vectors()))};
    };
    if (!monitor.step(found.residual, snapshot) || found.residual <= std::max(tol, op.precision))
      break;
  }
  found.vectors = spread(flatten(lanczos.vectors()));
  if (lanczos.started()) found.values = lanczos.values().head(count);
  return found;
}

}  // namespace

Eigenspace leading_eigenspace(const Operator& op, const double* weights, Index count,
                              const Vector& free, double tol, Monitor& monitor, Random random,
                              double scale) {
  // For one vector the real form of a complex matrix serves, and it allows a real signal.
  return with_field(op.complex && count > 1, [&]<class S>(S) {
    return by_lanczos<S>(op, weights, count, free, tol, monitor, random, scale);
  });
}

Eigenspace power_iteration(const Operator& op, const double* weights, Vector start, double shift,
                           double tol, Monitor& monitor, double scale) {
  Eigenspace found{std::move(start), Vector::Zero(1)};
  found.vectors.stableNormalize();
  Vector product;
  while (monitor.may_continue()) {
    op.evaluate(found.vectors, {.weight = weights}, &product);
    monitor.count_passes(1);
    found.values[0] = dot(found.vectors, product);
    product += shift * found.vectors;
    product.stableNormalize();
    found.residual = norm(product - dot(found.vectors, product) * found.vectors);
    found.vectors.swap(product);
    if (!monitor.step(found.residual, [&] { return std::vector<Vector>{scale * found.vectors}; }) ||
        found.residual < tol)
      break;
  }
  return found;
}

}  // namespace ff
