// A model fitted to data by descent. It supplies its mathematics, and `solve` does the rest:
// starts, error estimate and evidence.
#pragma once

#include <memory>

#include "data/targets.hpp"
#include "solve/descend.hpp"
#include "solve/evidence.hpp"

namespace ff {

// Where a start led.
struct Minimum {
  Vector x;
  Outcome outcome;
  Census census;
  Vector weights = {};  // if the fit set rows aside
  double penalty = 1;   // on the misfit, for having done so

  double misfit() const { return outcome.value.residual; }
};

// One row of a model's table of starts.
struct StartRule {
  static constexpr int kAnyNumber = std::numeric_limits<int>::max();

  const char* name;
  bool applies;
  int times;
  // Makes the start for the given time, from 0, and descends from it.
  std::function<Minimum(int time)> run;
};

// How far a descent is to go.
struct Effort {
  double patience = Goal().patience;
  Index iterations = 3000;            // several times what an ill-conditioned problem has needed
  std::optional<double> misfit = {};  // at which to stop, in place of the one that `tol` asks for
  Finished finished = {};
};

// What happens when a fit is perturbed, and refitted to its own noise-free predictions. That finds
// the directions which the data pin down least.
struct Stability {
  bool routine = false;  // it came back as quickly as under well-spread measurements
  // The error that the noise, or the misfit left on exact data, allows along the weakest direction.
  double error = 0;
  // If it ended somewhere else that predicts the same data: how far away.
  std::optional<double> rival_distance = {};
};

// As small a misfit as `tol` or rounding lets there be.
double exact_misfit(const Census& census, double tol, double precision);

// Predictions must be accurate enough for data with this misfit: far below what a rehearsal sees.
constexpr double kPredictionMisfit = 1e-7;

class Estimator {
 public:
  Estimator(Monitor& monitor, Random random, double precision, double work)
      : monitor(monitor), random(random), precision(precision), work(work) {}
  virtual ~Estimator() = default;

  Monitor& monitor;
  Random random;
  const double precision;  // the relative error of a prediction
  const double work;       // multiplications in a pass

  virtual Census census(const Vector& x) const = 0;
  virtual Data data() const = 0;
  // The values that the data would have without noise.
  virtual Vector predict(const Vector& x) = 0;
  // The same model, on other data.
  virtual std::unique_ptr<Estimator> with_data(Data data, Monitor& monitor) = 0;
  // Relative to `home`, in the user's variables, and blind to the model's symmetries.
  virtual double distance(const Vector& x, const Vector& home) const = 0;

  // Tried in turn, round and round.
  virtual std::vector<StartRule> starts() = 0;
  // One descent on the model's own loss.
  virtual Outcome refit(Vector& x, const Effort& effort) = 0;
  // Everything that the model does to get from a start to an answer.
  virtual Minimum minimize_from(Vector start);

  // The rest is optional.

  // Whether every descent ends at the same minimum.
  virtual bool has_one_basin() const { return false; }
  // Finds a preconditioner, once the problem has turned out not to be routine. Returns whether that
  // changed anything.
  virtual bool precondition() { return false; }
  // Perturbs and refits, but only for long enough to see whether the problem is routine.
  virtual Stability probe(const Minimum& fit);
  // Returns to the state in which a minimum was found, such as its weights.
  virtual void adopt(const Minimum&) {}
  // Whether the data look like those of a generic signal, which `Census::spurious_noise` is for.
  virtual bool is_typical(const Minimum&) { return true; }
  // The relative size of what varies in the data, if the fit gets the rest for nothing.
  virtual double contrast(const Minimum&) { return 1; }
  // The error by a formula that holds for well-spread measurements.
  virtual std::optional<double> textbook_error(const Minimum&) { return std::nullopt; }
  // Points that a near symmetry of the model makes hard to tell from x.
  virtual std::vector<Vector> rivals(const Vector& /*x*/) { return {}; }
  // x plus a random vector of that relative size.
  virtual Vector perturbed(const Vector& x, double size);
  // The data's values as they would be with no signal to tell the rows apart. Empty for zero.
  virtual Vector baseline() { return {}; }

  Goal goal(const Vector& x, const Effort& effort = {}) const;
  bool is_exact(const Minimum& minimum) const { return minimum.misfit() <= exact_misfit(minimum); }
  double exact_misfit(const Minimum& minimum) const {
    return ff::exact_misfit(minimum.census, monitor.controls().tol, precision);
  }
};

// x plus a random vector of that relative size in the problem's whitened variables.
Vector perturbed_in_whitened(const Problem& problem, const Vector& x, double size, Random& random);

}  // namespace ff
