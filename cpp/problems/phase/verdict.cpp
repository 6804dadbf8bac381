#include "problems/phase/verdict.hpp"

#include <cmath>

#include "problems/phase/outliers.hpp"
#include "problems/phase/starts.hpp"

namespace ff {
namespace {

// A copy of the problem whose data the fit matches exactly, and that starts `kick` away from it.
struct Witness {
  Witness(const Model& model, const Geometry& geometry, Signal& signal)
      : model(model),
        geometry(geometry),
        owner(signal),
        twin(signal, is_exact(model, signal) ? std::move(signal.fitted) : signal.fitted.copy(),
             signal.random.fork()),
        home(signal.x) {
    geometry.to_whitened(home);
  }
  ~Witness() { owner.monitor.count_passes(twin.monitor.passes()); }

  void throw_away(double kick) {
    start_at_random(model, geometry, twin);
    if (model.constrained())
      twin.x = (owner.x.array() != 0).select(twin.x * (norm(owner.x) / norm(twin.x)), 0);
    combine(twin.x, 1, owner.x, kick, twin.x);
    // One lost direction keeps about 1 / sqrt(unknowns) of the kick, and rarely far less. Masks
    // cannot lose just one.
    const double luck = model.op.complex ? 0.06 : 0.004;
    near = kick * (model.plain.isometric ? 0.02 : luck / std::sqrt(model.moving * model.rank));
    near = std::max(near, 100 * model.op.precision);
  }

  double gap(Vector x) const {
    geometry.to_whitened(x);
    return model.distance(x, home);
  }
  Finished is_back() const {
    return [this](const Vector& x) { return gap(x) < near; };
  }

  const Model& model;
  const Geometry& geometry;
  Signal& owner;
  Signal twin;
  Vector home;
  double near = 0;
};

}  // namespace

bool is_exact(const Model& model, const Signal& signal) {
  return signal.residual <= std::max(2 * signal.goal(model).residual, 5 * model.op.precision);
}

bool misfit_is_credible(const Model& model, const Geometry& geometry, const Signal& signal) {
  const Census census = signal.census(model);
  if (census.spare() <= 0) return false;
  if (signal.residual <= 5 * model.op.precision) return true;
  const double share = census.noise(signal.residual) / census.spurious_noise();
  // Real data this scarce have wrong minima at every depth.
  if (model.width() == 1 && census.crowding() > 0.6) return share < 1e-3;
  // The bound is for speckle. Where a few rows hold the light, or all hold about the same,
  // local minima can be shallow.
  return share < 1e-3 ||
         (signal.settled && share < 1 && dominant_rows(model, geometry, signal).empty() &&
          (!has_low_contrast(model, signal) || beats_chance(model, signal)));
}

bool beats_chance(const Model& model, const Signal& signal) {
  double fitted = 0, given = 0, fitted_energy = 0, product = 0;
  for (Index i = 0; i < signal.rows; ++i) {
    const double weight = signal.weight_of(i), a = signal.fitted[i], b = signal.amplitude[i];
    fitted += weight * a, given += weight * b;
    fitted_energy += weight * a * a, product += weight * a * b;
  }
  const double covariance = product - fitted * given / signal.mass,
               variances = (fitted_energy - square(fitted) / signal.mass) *
                           (signal.energy - square(given) / signal.mass);
  // An F ratio: explained over unexplained variance, each for a degree of freedom. Fits to shuffled
  // data reach about 4.5 if real and 3 if complex.
  const Census census = signal.census(model);
  return covariance > 0 &&
         square(covariance) * census.spare() >
             (model.width() == 1 ? 5.8 : 3.6) * census.unknowns * (variances - square(covariance));
}

bool returns_quickly(const Model& model, Signal& signal) {
  Witness witness(model, model.plain, signal);
  witness.throw_away(0.4);
  relax(model, {&witness.twin}, witness.is_back());
  return witness.twin.settled;
}

bool is_isolated(const Model& model, const Geometry& geometry, Signal& signal) {
  Witness witness(model, geometry, signal);
  for (const double kick : {0.4, 0.1, 0.02}) {
    witness.throw_away(kick);
    descend(model, geometry, {&witness.twin},
            {.enough = 1e-4 * witness.near, .finished = witness.is_back()});
    const double gap = witness.gap(witness.twin.x);
    if (gap < witness.near) return true;
    if (witness.twin.residual < 1e-3 * gap) return false;
  }
  return true;  // It fell into local minima, which fit worse.
}

Verdict accept(const Model& model, const Geometry& geometry, const Signal& signal, bool isolated,
               double scatter) {
  if (!isolated || geometry.singular) {
    return {Status::kAmbiguous,
            format("different signals fit these data equally well (misfit %.3g): A has dependent "
                   "columns, or too few distinct rows or masks; "
                   "add independent measurements, or give support=",
                   signal.residual),
            1};
  }
  const Census census = signal.census(model);
  const double spread = is_exact(model, signal)
                            ? std::max(census.error(signal.residual), signal.residual)
                            : census.error(signal.residual);
  const double error =
      std::max(scatter, spread * (1 + signal.residual / 2) * std::sqrt(model.width()) *
                            geometry.cost_of_uneven_rows(census.unknowns) *
                            geometry.amplification(signal.x));
  if (!(error < 0.7)) {
    return {Status::kAmbiguous,
            format("a misfit of %.3g leaves an expected relative error of %.2g, above 0.7; add "
                   "measurements or reduce the noise",
                   signal.residual, error),
            1};
  }
  std::string message = format("converged to a misfit of %.3g; expect a relative error near %.2g",
                               signal.residual, error);
  if (const Index rejected = std::lround(signal.observed_count - signal.mass)) {
    message += format("; %td of %td measurements were set aside as outliers", rejected,
                      signal.observed_count);
  }
  return {Status::kConverged, message, error};
}

Verdict doubt(const Model& model, const Signal& signal, int starts) {
  const Census census = signal.census(model);
  if (census.spare() <= 0) {
    return {Status::kAmbiguous,
            format("%.0f measurements cannot determine %.0f real unknowns; use at least twice as "
                   "many measurements as unknowns, or give support= or sparsity=",
                   signal.mass, census.unknowns),
            1};
  }
  return {
      Status::kAmbiguous,
      format(
          "the best of %d start%s leaves a misfit of %.3g, which may be a wrong local minimum "
          "(below %.3g it could not be); "
          "%s, or check that A matches the data and that intensity and amplitude are not swapped",
          starts, starts == 1 ? "" : "s", signal.residual,
          census.spurious_noise() / census.noise(1),
          model.request.method.automatic() ? "add measurements" : "try method=\"auto\""),
      1};
}

}  // namespace ff
