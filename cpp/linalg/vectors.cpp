#include "linalg/vectors.hpp"

#include <cmath>

#include "runtime/team.hpp"

namespace ff {
namespace {

template <class V>
auto slice(V& vector, Range range) {
  return vector.segment(range.begin, range.size());
}

}  // namespace

double dot(const Vector& a, const Vector& b) {
  return parallel_sum(a.size(), kVectorGrain,
                      [&](Range r) { return slice(a, r).dot(slice(b, r)); });
}

double norm(const Vector& a) { return std::sqrt(dot(a, a)); }

double distance(const Vector& a, const Vector& b) {
  return std::sqrt(parallel_sum(
      a.size(), kVectorGrain, [&](Range r) { return (slice(a, r) - slice(b, r)).squaredNorm(); }));
}

void combine(Vector& out, double alpha, const Vector& a, double beta, const Vector& b) {
  out.resize(a.size());
  parallel_ranges(a.size(), kVectorGrain,
                  [&](Range r) { slice(out, r) = alpha * slice(a, r) + beta * slice(b, r); });
}

void multiply(Vector& out, const Vector& a, const Vector& b) {
  out.resize(a.size());
  parallel_ranges(a.size(), kVectorGrain,
                  [&](Range r) { slice(out, r) = slice(a, r).cwiseProduct(slice(b, r)); });
}

Vector random_vector(Index size, Random& random) {
  Vector result(size);
  random.fill_normal(result.data(), size);
  return result;
}

double quantile(std::vector<double>& values, double share) {
  const Index size = std::ssize(values);
  const auto nth = values.begin() + std::min(size - 1, static_cast<Index>(share * size));
  std::nth_element(values.begin(), nth, values.end());
  return *nth;
}

double median(std::vector<double>& values) {
  const double upper = quantile(values, 0.5);
  if (values.size() % 2) return upper;
  return (upper + *std::max_element(values.begin(), values.begin() + values.size() / 2)) / 2;
}

}  // namespace ff
