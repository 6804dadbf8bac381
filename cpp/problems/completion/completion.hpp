// Matrix completion.
#pragma once

#include "problems/completion/coverage.hpp"
#include "problems/completion/units.hpp"
#include "problems/completion/variational.hpp"

namespace ff {

struct CompletionResult : MatrixResult {
  // The beliefs behind the estimate, in the stored units, for error bars and for new rows.
  Layout layout;
  Side rows, cols;
  double stored_noise = 0;
  double unseen_variance = 0;  // of components that were asked for but are too weak to find
  Vector scale;
  Matrix centre;
};

// Rescales the samples. With `psd` they must hold both triangles.
CompletionResult complete(Samples& samples, const MatrixRequest& request);

// Replaces the beliefs in `rows` by those for the rows of `samples`, which it rescales, under the
// same prior and with the columns held fixed. A row that fits worse than chance allows is left
// with a weight below 1. Returns the relative misfit.
double regress_new_rows(Samples& samples, const Layout& layout, Side& rows, Side& cols,
                        const Vector& scale, const Matrix& centre, double noise);

// One completion's state, which the automatic and the published routes both work on.
struct Completion {
  Samples& samples;
  const MatrixRequest& request;
  Units units;
  Monitor monitor;
  Random random;
  std::optional<Variational> model = {};
  Coverage coverage{samples};
  bool is_table = false;             // the model is that of `complete_as_table`
  double annealed_error = INFINITY;  // the squared error at which annealing ended

  double relative(double squared_error) const { return std::sqrt(squared_error / units.energy); }
  // The squared error at which the data count as exact.
  double exact_error() const;
  bool is_exact() const { return model->squared_error <= exact_error(); }
  // So close that the error bars are near zero.
  bool is_nearly_exact() const {
    return is_exact() ||
           model->squared_error < square(std::max(1e-7, 10 * samples.precision())) * samples.size();
  }
  // Counts the sweep just made as an iteration. Returns whether to go on.
  bool step(double passes);
};

// Leaves `model` fitted, with rank, offsets and noise chosen.
void complete_automatically(Completion& completion);

// The same from the full covariance of the shorter side, if the request allows, the entries
// determine it, and it shows no sign of `suspected_rank` or one above it. Returns whether it did.
bool complete_as_table(Completion& completion, std::optional<Index> suspected_rank);

// Before the rank grows.
bool table_is_worth_a_try(const Completion& completion);

// The rank to anneal at, if the entries are so few that what looks like noise may be a failure to
// fit. Annealing starts afresh, ends with `converge`, and keeps the old model unless it does
// better.
std::optional<Index> annealing_rank(const Completion& completion);
void anneal(Completion& completion, const std::function<void()>& converge);

// Returns the method's own estimate, in stored units, and leaves `model` with beliefs around it.
Factors complete_as_published(Completion& completion);

// Why the fitted model cannot be trusted, if it cannot.
std::optional<std::string> find_ambiguity(Completion& completion);

}  // namespace ff
