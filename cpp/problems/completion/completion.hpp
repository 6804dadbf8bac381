// One completion's state, and the stages that work on it.
#pragma once

#include "problems/completion/complete.hpp"
#include "problems/completion/coverage.hpp"
#include "problems/completion/offsets.hpp"
#include "problems/completion/units.hpp"
#include "problems/completion/variational.hpp"

namespace ff {

struct Completion {
  Samples& samples;
  const MatrixRequest& request;
  const Covariates& covariates;
  Units units;
  Monitor monitor;
  Random random;
  std::optional<Variational> model = {};
  Coverage coverage{samples};

  bool is_table = false;          // the model is that of `complete_as_table`
  ChiSquares record_sizes = {};   // of a table: the squared Mahalanobis distances
  bool weighs_rows = false;       // the noise differs between rows, as well as columns
  bool has_crawled = false;       // sweeps were slow at some stage
  double noise_at_last_loss = 0;  // of a component; 0 if none was lost since the last growth
  std::optional<Recurrence> recurrence = {};
  std::optional<bool> known_mixing = {};

  // Of a line; complex ones count once.
  Index unknowns() const { return model->layout.rank + model->layout.has_offset; }
  double relative(double squared_error) const { return std::sqrt(squared_error / units.energy); }

  // The squared error at which the data count as exact.
  double exact_error() const;
  bool is_exact() const { return model->squared_error <= exact_error(); }
  // So close that the error bars are near zero.
  bool is_nearly_exact() const;
  // The variance that the user declared, or else a negligible one.
  double least_noise() const;
  // The mean square of a component that noise alone would give, and of one that is as good as gone.
  double chance() const;
  double negligible() const;

  // Of a side of the model; empty if it has none.
  const Matrix& features_of(const Side& side) const;

  // Whether the next sweep may sum in single precision. While the noise falls fast, that sweep's
  // misfit need only be known roughly.
  bool allows_single(bool is_falling) const;
  // Whether the entries are many, noisy and well mixed. Sweeps then converge quickly and cost much,
  // and the last few percent of an error bar are not worth them.
  bool is_bulk();
  // Whether, in bulk data, the last component is so faint that more would not be worth their cost.
  bool has_faded();

  // See graph.hpp.
  bool mixes_quickly();
  // Whether many lines can move together at little cost, which no one line's regression shows.
  bool is_weakly_coupled();

  // Counts the step just made as an iteration. Returns whether to go on.
  bool report_step();
  // A halt or a change of basis may have left the beliefs without them.
  void restore_covariances();
};

struct Settling {
  double slack = 1;     // the squared error may end this many times above that of exact data
  int reweighings = 0;  // steps in which the noise of every row and column is learnt
  std::function<bool()> is_far_enough = {};  // asked while the noise falls slowly
};

// Lowers the model's free energy until the data fit exactly or the estimate settles. Components may
// die on the way.
void settle(Completion& job, const Settling& plan = {});

// Leaves `model` fitted, with rank, offsets and noise chosen.
void complete_automatically(Completion& job);
// Goes on from a fitted model whose priors have changed, which may bring out more components.
void refit_automatically(Completion& job);

// Lets the features of a fitted model's lines predict their prior means, and fits it again.
void learn_from_features(Completion& job);

// Tries further starts if the model may be a wrong local minimum. Returns whether one did better.
bool search_starts(Completion& job);

// Replaces the model by one from the full covariance of the columns, if the request allows and the
// entries determine it. Returns whether it did. With kUnlessLowRank it declines if a low rank and
// noise explain that covariance; and if a low rank does so exactly, it leaves a start of that rank
// instead of a table.
enum class TableChoice { kAlways, kUnlessLowRank };
bool complete_as_table(Completion& job, TableChoice choice);
bool table_is_worth_a_try(const Completion& job);

// Returns the method's own estimate, in stored units, and leaves `model` with beliefs around it.
Factors complete_as_published(Completion& job);

// From the joint posterior, linearised at the means; see `FittedSide::draws`.
struct JointDraws {
  Matrix of_short_side;
  Matrix responses;
};
JointDraws draw_jointly(Completion& job);

// The beliefs of the fitted model, which it gives up, and the evidence for them.
struct Assessment {
  Beliefs beliefs;
  Evidence evidence;
};
Assessment assess(Completion& job);

}  // namespace ff
