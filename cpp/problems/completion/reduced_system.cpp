#include "problems/completion/reduced_system.hpp"

#include <cmath>

namespace ff {
namespace {

using Math = Algebra<double>;

// A step that is cut short still leads downhill, and a draw that is cut short is too wide.
// A rough step is not worth more than a few sweeps.
Index most_iterations(double damping, double tolerance) {
  constexpr Index kForADraw = 400, kForAStep = 100, kForARoughStep = 20;
  constexpr double kRoughTolerance = 0.1;
  if (damping == 0) return kForADraw;
  return tolerance < kRoughTolerance ? kForAStep : kForARoughStep;
}
// Two matrices of this order take 256 MB.
constexpr Index kLargestDense = 4000;

// Rough counts of cycles, which only choose between two ways to the same answer.
double observation_cost(Index size) { return 15.0 + size; }
double pair_cost(Index size) { return 8 + square(size) / 4; }

double inner(const Matrix& a, const Matrix& b) { return a.cwiseProduct(b).sum(); }

}  // namespace

double cholesky_cost(double order) { return std::pow(order, 3) / 20 + 10 * square(order); }

ReducedSystem::ReducedSystem(const Variational& model, bool& prefers_dense)
    : lines_(model.lines_of(model.long_side())),
      long_(model.long_side()),
      short_(model.short_side()),
      size_(model.layout.size()),
      ridges_(short_.scores.row(kRidge)),
      prefers_dense_(prefers_dense) {
  const Features of_long(model.layout, long_, short_);
  stride_ = of_long.stride();
  long_features_ = of_long.table(true);
  short_features_ = Features(model.layout, short_, long_).table(true);

  // The metric of the Grassmann manifold, which no change of basis alters. It is scaled to the
  // block of an average line, so that a damping of 1 about halves a sweep's step.
  const Index parts = lines_.parts();
  const Matrix moment =
      short_.scatter + short_.mean_covariance + short_.mean.lazyProduct(short_.mean.transpose());
  const Matrix block = of_long.gram() * lines_.entries() / long_.count() / short_.count();
  metric_ = pseudo_inverse(moment) * inner(block, moment) / size_;

  double pairs = 0;
  for (Index line = 0; line < lines_.count; ++line) {
    pairs += square(lines_.entries_of(line) * parts) / 2;
  }
  const Index order = size_ * short_.count();
  const double iteration =
      lines_.entries() * parts * observation_cost(size_) + 2 * lines_.count * square(size_);
  dense_cost_ = order > kLargestDense
                    ? INFINITY
                    : (pairs * pair_cost(size_) + cholesky_cost(order)) / iteration;
}

Elimination ReducedSystem::elimination(Index first_row) const {
  return {.size = size_,
          .stride = stride_,
          .column_features = short_features_.data(),
          .row_features = long_features_.data() + first_row * lines_.parts() * stride_,
          .covariances = long_.covariances.col(first_row).data(),
          .scores = long_.scores.col(first_row).data()};
}

Matrix ReducedSystem::project(const Matrix& x, const double* shocks, Matrix* responses) {
  Matrix moves = Matrix::Zero(stride_, x.cols());
  moves.topRows(size_) = x;
  // Each task has sums of its own, so there is just one for each thread.
  const Index tasks = task_count(lines_.entries(), kVectorGrain, 1);
  std::vector<Matrix> sums(tasks, Matrix::Zero(stride_, x.cols()));
  constexpr Index kStrip = 256;
  parallel_for(tasks, [&](Index task) {
    for (Index first = task * kStrip; first < lines_.count; first += tasks * kStrip) {
      kernels().project(
          lines_.view({first, std::min(first + kStrip, lines_.count)}), elimination(first),
          {.moves = moves.data(),
           .shocks = shocks ? shocks + lines_.starts[first] * lines_.parts() : nullptr,
           .responses = responses ? responses->col(first).data() : nullptr,
           .sums = sums[task].data()});
      checkpoint();
    }
  });
  for (Index task = 1; task < tasks; ++task) sums[0] += sums[task];
  ++passes_;
  return sums[0].topRows(size_);
}

Matrix ReducedSystem::apply(const Matrix& x, double damping) {
  Matrix result = project(x, nullptr, nullptr);
  Math::add_product(result, 1, short_.prior_precision, x * ridges_.asDiagonal());
  Math::add_product(result, damping, metric_, x);
  return result;
}

// By D^-1, which makes the first iteration a sweep.
Matrix ReducedSystem::precondition(const Matrix& residual) const {
  Matrix result(size_, residual.cols());
  parallel_ranges(residual.cols(), ceil_div(kVectorGrain, size_ * size_), [&](Range range) {
    for (Index line = range.begin; line < range.end; ++line) {
      const double* covariance = short_.covariances.col(line).data();
      const double* in = residual.col(line).data();
      double* out = result.col(line).data();
      for (Index a = 0; a < size_; ++a) {
        double total = 0;
        for (Index b = 0; b < a; ++b, ++covariance) {
          total += *covariance * in[b];
          out[b] += *covariance * in[a];
        }
        out[a] = total + *covariance++ * in[a];
      }
      result.col(line) /= ridges_[line];
    }
  });
  return result;
}

// Returns false if it has become cheaper to factorise.
bool ReducedSystem::solve_iteratively(const Matrix& b, double damping, double tolerance,
                                      Matrix& x) {
  Matrix residual = b;
  if (x.any()) residual -= apply(x, damping);
  Matrix direction = precondition(residual);
  double energy = inner(residual, direction);
  const double goal = square(tolerance) * energy;
  for (Index iteration = 0; iteration < most_iterations(damping, tolerance) && energy > goal;
       ++iteration) {
    if (--dense_cost_ < 0) return false;
    const Matrix image = apply(direction, damping);
    const double curvature = inner(direction, image);
    if (!(curvature > 0)) break;
    x += energy / curvature * direction;
    residual -= energy / curvature * image;
    const Matrix descent = precondition(residual);
    const double last_energy = std::exchange(energy, inner(residual, descent));
    direction = descent + energy / last_energy * direction;
  }
  return true;
}

// The lower triangle of H.
void ReducedSystem::assemble() {
  const Index count = short_.count();
  Matrix blocks = Matrix::Zero(size_, size_ * triangle(count));
  const Index tasks = task_count(lines_.entries() * size_, kVectorGrain, 1);
  constexpr Index kStrip = 32;
  parallel_for(tasks, [&](Index task) {
    for (Index first = 0; first < lines_.count; first += kStrip) {
      kernels().project_pairs(lines_.view({first, std::min(first + kStrip, lines_.count)}),
                              elimination(first), {task, tasks, blocks.data()});
      checkpoint();
    }
  });
  dense_.setZero(size_ * count, size_ * count);
  for (Index j = 0; j < count; ++j) {
    for (Index k = 0; k <= j; ++k) {
      dense_.block(j * size_, k * size_, size_, size_) =
          blocks.middleCols(packed(j, k) * size_, size_);
    }
    dense_.block(j * size_, j * size_, size_, size_) += ridges_[j] * short_.prior_precision;
  }
  ++passes_;
}

// Returns false if rounding has left the matrix indefinite.
bool ReducedSystem::solve_densely(const Matrix& b, double damping, Matrix& x) {
  if (dense_.size() == 0) assemble();
  if (std::exchange(factor_damping_, damping) != damping) {
    Matrix damped = dense_;
    for (Index first = 0; first < damped.rows(); first += size_) {
      damped.block(first, first, size_, size_) += damping * metric_;
    }
    factor_ = cholesky(std::move(damped));
  }
  if (!factor_) return false;
  Vector solution = b.reshaped();
  factor_->triangularView<Eigen::Lower>().solveInPlace(solution);
  factor_->transpose().triangularView<Eigen::Upper>().solveInPlace(solution);
  x = solution.reshaped(size_, b.cols());
  return true;
}

void ReducedSystem::solve(const Matrix& b, double damping, double tolerance, Matrix& x) {
  const bool is_dense = prefers_dense_ && dense_cost_ < most_iterations(damping, tolerance);
  if (!is_dense && solve_iteratively(b, damping, tolerance, x)) return;
  prefers_dense_ = true;
  dense_cost_ = 0;
  if (solve_densely(b, damping, x)) return;
  // Rounding has left the matrix indefinite. A step can do with more damping, but a draw cannot.
  for (double more = 100 * damping; more > 0 && more < 1; more *= 100) {
    if (solve_densely(b, more, x)) return;
  }
  dense_cost_ = INFINITY;
  solve_iteratively(b, damping, tolerance, x);
}

}  // namespace ff
