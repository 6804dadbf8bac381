// Step rules that leave strict saddles, for any smooth objective.
#pragma once

#include "optimize/iteration.hpp"

namespace ff {

// The natural sizes of a problem.
struct Scales {
  double length;     // the norm of a solution
  double step;       // a safe step for gradient descent
  double precision;  // the relative error of a gradient
};

// Gradient descent that takes a random kick of `radius` (relative) when the gradient is small, and
// settles only once a kick has led nowhere lower. With `momentum` it is Nesterov's method, reset
// whenever it runs uphill.
StepRule perturbed_descent(Objective objective, const Scales& scales, double radius,
                           double momentum, Random random);

// Truncated conjugate gradients within a radius, on Hessian products taken as differences of
// gradients. At a stationary point it follows the most negative curvature.
StepRule trust_region(Objective objective, const Scales& scales, double radius, Random random);

}  // namespace ff
