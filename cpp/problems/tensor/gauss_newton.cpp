#include "problems/tensor/gauss_newton.hpp"

#include <cmath>

#include "linalg/algebra.hpp"

namespace ff {
namespace {

using Math = Algebra<double>;

constexpr Index kStrip = 1 << 14;  // entries between two checkpoints

// Conjugate gradients end when the squared gradient has fallen by this much. The directions in
// which sweeps crawl hold little of it, so a looser solve would miss them.
constexpr double kReduction = 1e-4;

// The products allowed to a step double up to this, for as long as a step that uses them all lowers
// the squared error by a worthwhile share.
constexpr int kMostProducts = 256;
constexpr double kWorthwhileFall = 0.005;

// The usual bounds on the ratio of the actual to the predicted fall (Nocedal and Wright, 2006).
constexpr double kPoorRatio = 0.25, kGoodRatio = 0.75;

double inner(const Matrix& a, const Matrix& b) { return a.cwiseProduct(b).sum(); }

// objective = squared error + sum over the slices of x^T (count spread) x + the prior's term.
class Objective {
 public:
  explicit Objective(const OuterModel& model) : model_(model), shape_(model.shape()) {
    for (Index axis = 0; axis < shape_.axes(); ++axis) spreads_.push_back(model.spread(axis));
  }

  // Half the penalty's gradient at x; without `centred`, half its Hessian times x.
  Matrix penalty_slope(const Matrix& x, bool centred) const {
    Matrix slope = Matrix::Zero(x.rows(), x.cols());
    for (Index axis = 0; axis < shape_.axes(); ++axis) {
      const Index first = shape_.first_slice(axis), size = shape_.size(axis);
      const auto own = x.block(0, first, model_.rank, size);
      const Vector centre = model_.prior_means.col(axis) * double(centred);
      const Vector precisions = model_.prior_variances.col(axis).cwiseInverse();
      slope.block(0, first, model_.rank, size) =
          Math::times(spreads_[axis], own) *
              model_.entries().counts().segment(first, size).asDiagonal() +
          precisions.asDiagonal() * (own.colwise() - centre) *
              model_.ridges.segment(first, size).asDiagonal();
    }
    return slope;
  }

  // Minus half the gradient.
  Matrix descent(const Vector& residuals) const {
    return sum_over_entries([&](const OuterProducts& part, Index first, double* out) {
             kernels().outer_adjoint(part, &residuals[first], out);
           }) -
           penalty_slope(model_.factors, true);
  }

  // Half the Gauss-Newton matrix times x.
  Matrix curvature(const Matrix& x) const {
    return sum_over_entries([&](const OuterProducts& part, Index, double* out) {
             kernels().outer_normal(part, x.data(), out);
           }) +
           penalty_slope(x, false);
  }

  Matrix preconditioned(const Matrix& x) const {
    Matrix out = Matrix::Zero(x.rows(), x.cols());
    parallel_ranges(x.cols(), ceil_div(kVectorGrain, triangle(model_.rank)), [&](Range range) {
      for (Index slice = range.begin; slice < range.end; ++slice) {
        add_packed_product(model_.covariances.col(slice).data(), x.col(slice).data(), model_.rank,
                           1 / model_.ridges[slice], out.col(slice).data());
      }
    });
    return out;
  }

 private:
  template <class Body>
  Matrix sum_over_entries(const Body& body) const {
    const Cells cells = model_.entries().cells(0);
    // Each task has a sum of its own, so it needs several entries for each slice to be worth it.
    const Index grain = std::max(4 * shape_.slices(), 4 * kVectorGrain / model_.factors.rows());
    return parallel_sum(cells.count, grain, [&](Range range) {
      Matrix total = Matrix::Zero(model_.factors.rows(), model_.factors.cols());
      for (Index first = range.begin; first < range.end; first += kStrip) {
        const Cells part = cells.part({first, std::min(first + kStrip, range.end)});
        body(model_.at(part), first, total.data());
        checkpoint();
      }
      return total;
    });
  }

  const OuterModel& model_;
  const TensorShape& shape_;
  std::vector<Matrix> spreads_;
};

struct Step {
  Matrix change;
  double predicted_fall = 0;
  double squared_length = 0;  // in the preconditioner's norm
  int products = 0;
  bool at_boundary = false;
};

Step truncated_cg(const Objective& objective, Matrix residual, double squared_radius, int most) {
  Step step{Matrix::Zero(residual.rows(), residual.cols())};
  Matrix direction = objective.preconditioned(residual);
  double size = inner(residual, direction);
  const double goal = kReduction * size;
  // The direction's squared length, and its product with the change, follow by recurrence.
  double own = size, cross = 0;
  while (size > goal && size > 0 && step.products < most) {
    const Matrix image = objective.curvature(direction);
    ++step.products;
    const double curvature = inner(direction, image);
    const double room = std::max(0.0, squared_radius - step.squared_length);
    const double to_boundary = (std::sqrt(square(cross) + own * room) - cross) / own;
    step.at_boundary = !(curvature * to_boundary > size);
    const double length = step.at_boundary ? to_boundary : size / curvature;
    step.change += length * direction;
    step.predicted_fall += length * (2 * size - length * curvature);
    step.squared_length += length * (2 * cross + length * own);
    if (step.at_boundary) break;

    residual -= length * image;
    const Matrix smoothed = objective.preconditioned(residual);
    const double next = inner(residual, smoothed), momentum = next / size;
    direction = smoothed + momentum * direction;
    cross = momentum * (cross + length * own);
    own = next + square(momentum) * own;
    size = next;
  }
  return step;
}

}  // namespace

double GaussNewton::step(OuterModel& model) {
  const Objective objective(model);
  const Vector residuals = model.residuals();
  const double before = model.squared_error = residuals.squaredNorm();
  const Step step =
      truncated_cg(objective, objective.descent(residuals), reach_ * before, most_products_);
  if (!(step.predicted_fall > 0)) return 2 + step.products;

  // The penalty is quadratic, so its slope at the midpoint gives its rise.
  const Matrix start = model.factors;
  const double rise =
      2 * inner(step.change, objective.penalty_slope(start + step.change / 2, true));
  model.factors += step.change;
  const double after = model.residuals().squaredNorm();
  const double ratio = (before - after - rise) / step.predicted_fall;
  if (ratio > 0) {
    model.squared_error = after;
  } else {
    model.factors = start;
  }

  if (!(ratio > kPoorRatio)) {
    reach_ = step.squared_length / before / 4;
  } else if (ratio > kGoodRatio && step.at_boundary) {
    reach_ *= 4;
  }
  if (step.products == most_products_ && after < (1 - kWorthwhileFall) * before) {
    most_products_ = std::min(2 * most_products_, kMostProducts);
  }
  return 3 + step.products;
}

}  // namespace ff
