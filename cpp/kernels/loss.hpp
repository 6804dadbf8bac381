// A loss is plain data. It maps a block of products u = A x, row by row, to the residuals r whose
// adjoint A^H r is its gradient. A row has `width` real components: 1 for real data, 2 for complex,
// times the rank of x. Below, a = |u| over those components, b is the amplitude and y the data.
#pragma once

#include "runtime/index.hpp"

namespace ff {

enum class LossKind {
  kLinear,              // |u - y|^2 / 2, with y = 0 if absent
  kAmplitude,           // (a - b)^2 / 2
  kSmoothAmplitude,     // (sqrt(a^2 + b^2) - sqrt(2) b)^2 / 2
  kGatedAmplitude,      // amplitude residual times a / (a + c2 b), if a >= c0 b and |a - b| <= c1
  kIntensity,           // (a^2 - y)^2 / 4
  kTruncatedIntensity,  // r = 2 (a^2 - y) u / a^2, if c0 <= a <= c1 and |a^2 - y| <= c2 a
  kPoisson,             // deviance of y + c0 from the mean a^2 + c0
  kSingleIndex,         // `likelihood` of y given the mean link(u); c0 floors that mean in a log
};

enum class Link { kIdentity, kLogistic, kExp };
enum class Likelihood { kGaussian, kBernoulli, kPoisson };

// Arrays are indexed by row; those with several components hold them `stride` apart.
struct Loss {
  LossKind kind = LossKind::kLinear;
  double constants[3] = {};
  Link link = Link::kIdentity;
  Likelihood likelihood = Likelihood::kGaussian;
  const double* amplitude = nullptr;
  const double* data = nullptr;
  const double* weight = nullptr;   // optional; 0 drops a row
  const double* balance = nullptr;  // optional; a second weight that `Sums::misfit` ignores
  const double* offset = nullptr;   // optional; added to u first
  double* record = nullptr;         // optional; receives u
  double* modulus = nullptr;        // optional; receives a
  Index stride = 0;
};

struct Sums {
  double value = 0;   // the loss
  double misfit = 0;  // weighted squared error, of amplitudes where there are any

  Sums& operator+=(const Sums& other) {
    value += other.value;
    misfit += other.misfit;
    return *this;
  }
};

// Products on their way through a loss. The true u is `values` times `scale` times `row_scale`,
// and r is multiplied by the same on the way back.
template <class T>
struct Block {
  T* values;
  Index stride;  // between components
  Index width;
  Index first_row, rows;
  double scale = 1;
  const double* row_scale = nullptr;
};

}  // namespace ff
