// The vectors that solvers work on: always real and double, a complex entry being two numbers.
#pragma once

#include <Eigen/Core>
#include <complex>
#include <vector>

#include "runtime/index.hpp"
#include "runtime/random.hpp"

namespace ff {

using Complex = std::complex<double>;
using Vector = Eigen::VectorXd;
template <class Scalar>
using MatrixOf = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic>;
using Matrix = MatrixOf<double>;

constexpr Index kVectorGrain = 1 << 15;  // entries worth a task in a streaming loop

template <class Scalar>
constexpr Index kParts = sizeof(Scalar) / sizeof(double);

// The same numbers as a column-major matrix of real or complex entries.
template <class Scalar>
Eigen::Map<MatrixOf<Scalar>> as_matrix(double* data, Index rows, Index cols) {
  return {reinterpret_cast<Scalar*>(data), rows, cols};
}
template <class Scalar>
Eigen::Map<const MatrixOf<Scalar>> as_matrix(const double* data, Index rows, Index cols) {
  return {reinterpret_cast<const Scalar*>(data), rows, cols};
}

template <class Scalar>
Vector flatten(const MatrixOf<Scalar>& matrix) {
  return Vector::Map(reinterpret_cast<const double*>(matrix.data()),
                     matrix.size() * kParts<Scalar>);
}

// Calls `body` with a zero of the scalar type, so that a generic lambda serves both fields.
template <class Body>
auto with_field(bool complex, const Body& body) {
  return complex ? body(Complex()) : body(double());
}

// As `cast<double>()`, whose packets of floats stall on the stack where vectors are 16 bytes wide.
template <class Expression>
auto widened(const Expression& values) {
  return values.unaryExpr([](auto value) { return double(value); });
}

constexpr double square(double value) { return value * value; }

// These use the team.
double dot(const Vector& a, const Vector& b);
double norm(const Vector& a);
double distance(const Vector& a, const Vector& b);
// out = alpha a + beta b; `out` may be either of them.
void combine(Vector& out, double alpha, const Vector& a, double beta, const Vector& b);
// out = a * b, entry by entry.
void multiply(Vector& out, const Vector& a, const Vector& b);

Vector random_vector(Index size, Random& random);

// The value with `share` of the others below it. Reorders `values`, which must not be empty.
double quantile(std::vector<double>& values, double share);
// The middle value, or the mean of the middle two.
double median(std::vector<double>& values);

}  // namespace ff
