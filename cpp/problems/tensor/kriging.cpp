#include "problems/tensor/kriging.hpp"

#include <cmath>

namespace ff {
namespace {

// Smaller eigenvalues of an axis are lost in the rounding of single precision.
constexpr double kLeastEigenvalueShare = 1e-7;

// A coefficient with less prior variance than this share of the noise is as good as zero. The floor
// keeps the products clear of subnormal numbers.
constexpr float kLeastSignal = 1e-8f;

// Where gaps are whole fibres, conjugate gradients go through lulls of several small steps.
constexpr int kCalmSteps = 4;

// The deviations then have a relative error of 1 / sqrt(2 * 24), a seventh.
constexpr int kDraws = 24, kMostStepsOfADraw = 200;
constexpr double kLeastChangeOfADraw = 1e-3;  // relative to the draw's squared error

}  // namespace

Kriging::Kriging(const Grid& grid, const SeparablePrior& prior, const Field& mask)
    : grid_(grid), mask_(mask), noise_(prior.noise), axes_(grid.axes()) {
  share_seen_ = sum_over(mask, [&](auto part) { return mask(part).sum(); }) / grid.cells();
  parallel_for(grid.axes(), [&](Index axis) {
    axes_[axis] = Algebra<double>::hermitian_eigen(prior.covariances[axis]);
  });
  std::vector<Vector> values;
  for (Algebra<double>::Eigenpairs& axis : axes_) {
    axis.values = axis.values.cwiseMax(kLeastEigenvalueShare * axis.values[0]).eval();
    values.push_back(axis.values);
    to_cells_.push_back(Grid::prepared(axis.vectors));
    to_coefficients_.push_back(Grid::prepared(axis.vectors.transpose()));
  }
  grid.outer_product(values, spectrum_);
  spectrum_ = spectrum_.max(kLeastSignal * float(noise_));
}

int Kriging::solve(const Field& values, Field& mean, Field& coefficients, double least_change,
                   int most_steps) const {
  const float noise = noise_, share = share_seen_;
  const Field ridge = noise / spectrum_;
  Field residual, image, scratch;
  Field cells = mask_ * (values - mean);
  grid_.multiply(to_coefficients_, cells, residual, scratch);
  grid_.multiply(to_coefficients_, mean, coefficients, scratch);
  Field direction(grid_.storage());
  double size = sum_over(residual, [&](auto part) {
    residual(part) -= ridge(part) * coefficients(part);
    direction(part) = residual(part) / (ridge(part) + share);
    return (residual(part) * direction(part)).sum();
  });

  int steps = 0;
  for (int calm = 0; steps < most_steps && calm < kCalmSteps && size > 0; ++steps) {
    grid_.multiply(to_cells_, direction, cells, scratch);
    const double energy = sum_over(cells, [&](auto part) {
      cells(part) *= mask_(part);
      return direction(part).square().sum();
    });
    grid_.multiply(to_coefficients_, cells, image, scratch);
    const double curvature = sum_over(image, [&](auto part) {
      image(part) += ridge(part) * direction(part);
      return (image(part) * direction(part)).sum();
    });
    if (!(curvature > 0)) break;
    const float length = size / curvature;
    const double next = sum_over(residual, [&](auto part) {
      coefficients(part) += length * direction(part);
      residual(part) -= length * image(part);
      image(part) = residual(part) / (ridge(part) + share);
      return (residual(part) * image(part)).sum();
    });
    const float momentum = next / size;
    sum_over(direction, [&](auto part) {
      direction(part) = image(part) + momentum * direction(part);
      return 0;
    });
    size = next;
    calm = square(length) * energy < least_change * grid_.cells() ? calm + 1 : 0;
  }
  grid_.multiply(to_cells_, coefficients, mean, scratch);
  return steps;
}

Field Kriging::variances(Random& random) const {
  const Index storage = grid_.storage();
  Field total = Field::Zero(storage), normal(storage), drawn, values, mean, coefficients, scratch;
  // No error is below that of a field whose every cell was measured.
  const float noise = noise_;
  double error = (noise * spectrum_ / (noise + spectrum_)).mean();
  for (int draw = 0; draw < kDraws; ++draw) {
    random.fill_normal(normal.data(), storage);
    grid_.multiply(to_cells_, normal * spectrum_.sqrt(), drawn, scratch);
    random.fill_normal(normal.data(), storage, std::sqrt(noise_));
    values = drawn + normal;
    mean.setZero(storage);
    solve(values, mean, coefficients, kLeastChangeOfADraw * error, kMostStepsOfADraw);
    total += (mean - drawn).square();
    error = total.mean() / (draw + 1);
  }
  return total / kDraws;
}

}  // namespace ff
