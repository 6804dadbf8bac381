#include "solve/conditioned.hpp"

#include "operators/whitening.hpp"

namespace ff {

Conditioned::Conditioned(const Operator& op, Monitor& monitor, bool may_be_coarse,
                         bool counts_passes)
    : op(op), monitor_(monitor), counts_passes_(counts_passes), refinement_(op) {
  if (!may_be_coarse) refinement_.leave_coarse();
}

Conditioned::Conditioned(const Conditioned& other, Monitor& monitor)
    : op(other.op),
      monitor_(monitor),
      counts_passes_(other.counts_passes_),
      geometry_(other.geometry_),
      refinement_(other.refinement_) {}

void Conditioned::count(double passes) const {
  if (counts_passes_) monitor_.count_passes(passes);
}

void Conditioned::whiten(Random random) {
  double passes = 0;
  geometry_ = std::make_shared<Geometry>(ff::whiten(op, {}, false, random, passes));
  count(passes);
  if (&refinement_.current() != &op) refinement_ = Refinement(op, geometry_->stretch());
}

Sums Conditioned::evaluate(const Vector& x, const Loss& loss, Vector* gradient) const {
  count(1);
  return refinement_.evaluate(x, loss, gradient);
}

Vector Conditioned::forward(const Vector& x) const {
  count(1);
  return refinement_.forward(x);
}

Vector Conditioned::forward(const Vector& x, double error) {
  if (is_too_rough(x, error, true)) sharpen(x);
  return forward(x);
}

Vector Conditioned::adjoint(const Vector& residuals) const {
  count(1);
  return refinement_.current().adjoint(residuals);
}

bool Conditioned::is_too_rough(const Vector& x, double misfit, bool final) const {
  return refinement_.too_rough(x, misfit, final ? Refinement::kFinal : Refinement::kWorking);
}

void Conditioned::sharpen(const Vector& x) { count(refinement_.sharpen(x)); }

}  // namespace ff
