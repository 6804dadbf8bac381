#include "operators/whitening.hpp"

#include <cmath>

#include "linalg/lanczos.hpp"

namespace ff {
namespace {

constexpr Index kCheapFactorSize = 400;
constexpr Index kColumnsPerSweep = 32;

class Whitener {
 public:
  Whitener(const Operator& op, const Vector& free, Random random, double& passes)
      : op_(op),
        free_(free),
        random_(random),
        passes_(passes),
        geometry_(plain_geometry(op, free)) {}

  Geometry run(bool balance_rows) {
    if (geometry_.isometric) return std::move(geometry_);
    if (!balance_rows) {
      geometry_.balance = {};
      geometry_.uneven = false;
    } else if (geometry_.balance.empty()) {
      rebalance();
    }
    // Whitening the columns can uncover uneven rows, which in turn bend the columns.
    if (whiten_columns() && balance_rows && !geometry_.singular && rebalance()) whiten_columns();
    return std::move(geometry_);
  }

 private:
  // Row norms of A W from random products. Returns whether they differed by more than chance.
  bool rebalance() {
    const Index probes = 32 / op_.parts();
    Vector z = random_vector(probes * op_.length(), random_), energy = Vector::Zero(op_.rows);
    geometry_.to_signal(z);
    for (Index first = 0; first < probes; first += 4) {
      const Vector products = op_.forward(z.segment(first * op_.length(), 4 * op_.length()));
      energy +=
          as_matrix<double>(products.data(), op_.rows, 4 * op_.parts()).rowwise().squaredNorm();
      passes_ += 1;
    }
    Geometry left;
    const Vector balanced =
        geometry_.uneven ? energy.cwiseProduct(Vector::Map(geometry_.balance.data(), op_.rows))
                         : energy;
    left.set_balance(balanced.data(), op_.rows);
    if (left.uneven) {
      geometry_.set_balance(energy.data(), op_.rows);
      geometry_.uneven = true;
    }
    return left.uneven;
  }

  // Returns whether that took more than a common scale.
  bool whiten_columns() {
    geometry_.factor.resize(0, 0);
    geometry_.directions.resize(op_.length(), 0);
    geometry_.shrink.resize(0);
    geometry_.isometric = false;
    const Vector energy = op_.column_energy(geometry_.balance_if_uneven(), random_);
    passes_ += 1;
    // Norms that differ only by chance, or by the noise of their estimate, are best left alone.
    const bool alike =
        (energy.array() - energy.mean()).square().mean() < square(0.35 * energy.mean()) &&
        energy.minCoeff() > energy.mean() / 10;
    geometry_.set_scale(alike ? Vector::Constant(energy.size(), energy.mean()) : energy, free_,
                        op_.rows);
    for (int round = 0;; ++round) {
      const Spectrum spectrum = examine();
      if (spectrum == Spectrum::kGaussian) return !alike || round > 0;
      if (spectrum == Spectrum::kPoor || round == 4) break;
    }
    if (op_.length() <= kMaxFactorSize)
      factor_gram(op_, geometry_.balance_if_uneven(), free_, geometry_, passes_);
    return true;
  }

  enum class Spectrum { kGaussian, kDeflated, kPoor };

  // Compares the extreme eigenvalues with the Marchenko-Pastur edges, and shrinks a lone large one,
  // which is what patterns with a non-zero mean have.
  Spectrum examine() {
    const Vector moving = (geometry_.scale.array() > 0).cast<double>();
    const double count = moving.sum(), ratio = std::sqrt(count / op_.parts() / op_.rows);
    if (count < 40) return Spectrum::kPoor;
    Lanczos<double> lanczos(op_.length(), 1, 1, random_.fork(),
                            random_vector(op_.length(), random_).cwiseProduct(moving));
    for (int step = 0; step < 12; ++step) {
      Vector z = lanczos.block(), product;
      geometry_.to_signal(z);
      op_.evaluate(z, {.weight = geometry_.balance_if_uneven()}, &product);
      geometry_.pull_back(product);
      lanczos.tell(product / op_.rows);
      passes_ += 1;
    }
    const Vector& values = lanczos.values();
    const double top = values[0], bottom = values[values.size() - 1],
                 middle = values.tail(values.size() - 2).mean();
    const double bulk =
        middle / (1 + square(ratio));  // Ritz values spread evenly between the edges
    if (top < 1.5 * square(1 + ratio) * bulk &&
        (ratio > 0.8 || bottom > 0.5 * square(1 - ratio) * bulk)) {
      if (geometry_.shrink.size()) geometry_.scale /= std::sqrt(bulk);
      return Spectrum::kGaussian;
    }
    if (op_.length() <= kCheapFactorSize || top < 2 * values[2]) return Spectrum::kPoor;
    const Index known = geometry_.shrink.size();
    Matrix direction = lanczos.vectors();
    Algebra<double>::orthonormalize(direction, geometry_.directions, random_);
    geometry_.directions.conservativeResize(Eigen::NoChange, known + 1);
    geometry_.directions.col(known) = direction;
    geometry_.shrink.conservativeResize(known + 1);
    geometry_.shrink[known] = std::sqrt(std::max(bulk / top, 1e-12)) - 1;
    return Spectrum::kDeflated;
  }

  const Operator& op_;
  const Vector& free_;
  Random random_;
  double& passes_;
  Geometry geometry_;
};

// A^H diag(weight) A on real components, by sweeps over the unit vectors.
Matrix real_gram(const Operator& op, const double* weight, double& passes) {
  const Index size = op.length();
  Matrix gram(size, size);
  for (Index first = 0; first < op.cols; first += kColumnsPerSweep) {
    const Index count = std::min(kColumnsPerSweep, op.cols - first);
    Vector units = Vector::Zero(count * size), products;
    for (Index k = 0; k < count; ++k) units[k * size + (first + k) * op.parts()] = 1;
    op.evaluate(units, {.weight = weight}, &products);
    passes += 1;
    for (Index k = 0; k < count; ++k) {
      const Index j = (first + k) * op.parts();
      gram.col(j) = products.segment(k * size, size);
      if (op.complex)
        as_matrix<Complex>(&gram(0, j + 1), op.cols, 1) =
            Complex(0, 1) * as_matrix<Complex>(&gram(0, j), op.cols, 1);
    }
  }
  return gram;
}

}  // namespace

Geometry whiten(const Operator& op, const Vector& free, bool balance_rows, Random random,
                double& passes) {
  return Whitener(op, free, random, passes).run(balance_rows);
}

void factor_gram(const Operator& op, const double* weight, const Vector& free, Geometry& geometry,
                 double& passes) {
  Matrix gram = real_gram(op, weight, passes);
  geometry.shrink.resize(0);
  geometry.set_scale(gram.diagonal(), free, op.rows);
  gram = geometry.scale.asDiagonal() * gram * (geometry.scale / op.rows).asDiagonal();
  // A ridge at the level of rounding, raised until the pivots stand clear of it.
  for (double ridge = 30 * op.precision; ridge < 1e3; ridge *= 1e3) {
    gram.diagonal().setConstant(1 + ridge);
    std::optional<Matrix> factor = cholesky(gram);
    if (!factor) continue;
    geometry.factor = std::move(*factor);
    if (geometry.singular || square(geometry.factor.diagonal().minCoeff()) > 10 * ridge) break;
    geometry.singular = true;
    ridge = 1e-7;
  }
  geometry.isometric = !geometry.singular;
}

}  // namespace ff
