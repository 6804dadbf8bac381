// Full accuracy from a coarse operator. Its error is proportional to the vector that it is given,
// so with exact products at an anchor x0, A x = A x0 + coarse (x - x0) grows as accurate as the
// iterates come close. The adjoint may stay coarse: it acts on residuals, which shrink too.
#pragma once

#include <memory>

#include "operators/operator.hpp"

namespace ff {

class Refinement {
 public:
  // A change of variables with that `stretch` magnifies the rounding of a compact copy.
  explicit Refinement(const Operator& exact, double stretch = 1)
      : exact_(&exact), current_(exact.coarse()) {
    if (!current_ || (current_->anchors && current_->precision * stretch > 3e-3)) current_ = exact_;
  }

  // Adapts a column, and returns the operator to sweep it with.
  const Operator& route(Column& column) const;
  const Operator& current() const { return *current_; }

  // Operator::evaluate, by that route.
  Sums evaluate(const Vector& x, const Loss& loss, Vector* gradient = nullptr) const;
  Vector forward(const Vector& x) const;

  // Whether the error of a product at x is more than `misfit / margin`, where `misfit` is the root
  // mean square misfit of a row.
  bool too_rough(const Vector& x, double misfit, double margin) const;

  // Margins while iterating, and for an answer.
  static constexpr double kWorking = 6, kFinal = 30;

  // Makes each one exact at its point: with one exact sweep for all, or by leaving the coarse
  // operator. Returns the passes that this cost each.
  static double sharpen(std::span<Refinement* const> all, std::span<const Vector* const> points);
  double sharpen(const Vector& x);

  void leave_coarse() { current_ = exact_, anchor_.reset(); }

  // For a nearby problem that needs less accuracy: as cheap as this allows.
  Refinement roughened() const;

 private:
  struct Anchor {
    Vector point;
    Buffer<double> products;
  };

  const Operator *exact_, *current_;
  std::shared_ptr<const Anchor> anchor_;
};

}  // namespace ff
