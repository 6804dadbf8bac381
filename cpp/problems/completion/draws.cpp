// Errors that many lines share, such as the slow bending of a band. The mean-field beliefs leave
// them out. Each draw solves the linearised problem for perturbed data and priors (Papandreou and
// Yuille, "Gaussian sampling by local perturbations", NIPS 2010).
#include <cmath>

#include "problems/completion/completion.hpp"
#include "problems/completion/reduced_system.hpp"

namespace ff {
namespace {

// The shared part of an error bar is then good to a quarter.
constexpr Index kDraws = 8;
// Those of an exact fit take longer, and only have to show which entries are open.
constexpr Index kExactDraws = 3;

// On exact data the priors weigh as if the noise were this, so that they stand clear of rounding.
// They then move an entry that the data determine by about as little.
constexpr double kLeastProbeNoise = 1e-10;

// Of the residual of a draw's equations, in units of the noise.
constexpr double kTolerance = 0.01;

Matrix random_matrix(Index rows, Index cols, Random& random) {
  return random_vector(rows * cols, random).reshaped(rows, cols);
}

// A draw of each line's prior pull, in the units of the reduced system.
Matrix perturbed_pulls(const Side& side, const Matrix& normals) {
  using Math = Algebra<double>;
  const Vector scale = side.scores.row(kRidge).transpose().cwiseProduct(side.weights.cwiseSqrt());
  return Math::times(Math::root(side.prior_precision), normals) * scale.asDiagonal();
}

}  // namespace

JointDraws draw_jointly(Completion& job) {
  Variational model = *job.model;
  const double deviation = std::sqrt(model.noise);
  model.noise = std::max(model.noise, kLeastProbeNoise);
  Side& moved = model.short_side();
  Side& eliminated = model.long_side();
  model.update(eliminated, Spread::kNone, 0);
  model.update(moved, Spread::kNone, 0);
  bool prefers_dense = false;
  ReducedSystem system(model, prefers_dense);

  const Index size = model.layout.size();
  const Index draws = job.is_nearly_exact() ? kExactDraws : kDraws;
  Matrix moves(draws * size, moved.count());
  Matrix responses(draws * size, eliminated.count());
  const Vector roots = moved.weights.cwiseSqrt();
  for (Index draw = 0; draw < draws; ++draw) {
    const Vector shocks = deviation * random_vector(job.samples.size(), job.random);
    Matrix pulls =
        -perturbed_pulls(eliminated, random_matrix(size, eliminated.count(), job.random));
    const Matrix own_pulls = perturbed_pulls(moved, random_matrix(size, moved.count(), job.random));
    const Matrix right = own_pulls + system.project(0 * own_pulls, shocks.data(), &pulls);
    // From a draw of the prior, so that a mode that the solve does not reach stays wide.
    Matrix move = Algebra<double>::times(Algebra<double>::root(moved.prior_covariance),
                                         random_matrix(size, moved.count(), job.random)) *
                  roots.asDiagonal();
    system.solve(right, 0, kTolerance * std::sqrt(model.noise), move);
    pulls.setZero();
    system.project(move, nullptr, &pulls);
    moves.middleRows(draw * size, size) = move * roots.cwiseInverse().asDiagonal();
    responses.middleRows(draw * size, size) =
        -pulls * eliminated.weights.cwiseSqrt().cwiseInverse().asDiagonal();
  }
  job.monitor.count_passes(2 + system.take_passes());
  return {std::move(moves), std::move(responses)};
}

}  // namespace ff
