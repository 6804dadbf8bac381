// The Gaussian beliefs behind a matrix fit, which give its error bars and take in new rows. They
// are in stored units: the user's entry (i, j) is
//   rows.scale[i] cols.scale[j] (the stored one + rows.centre[i] + cols.centre[j]).
#pragma once

#include "problems/completion/side.hpp"
#include "problems/lowrank/factors.hpp"

namespace ff {

// Of a Side, only the means, covariances, weights, prior, trend and noise levels are kept up. It
// may have one covariance for all its lines.
struct FittedSide : Side {
  // By line.
  Vector counts;  // of entries
  Vector scale;
  Matrix centre;
  Vector inflation;       // multiplies the variances of its entries, and their noise
  Vector extra_variance;  // of what the model does not account for
  // Draws of the error that it shares with other lines, one below another; there may be none.
  Matrix draws;
  // Those of one side hold all its error, and those of the other only its response to that.
  bool draws_are_responses = false;

  // The places of the entries, as in `Lines`, if each line's covariance is to be found from them
  // when it is needed. That saves rank / 2 times the room of the means.
  Eigen::VectorX<std::int64_t> starts;
  Eigen::VectorX<std::int32_t> others;

  // For a line that is not among these.
  double stranger_scale = 1;
  Vector stranger_centre;
  double stranger_variance = 0;

  // What a new line has to find from its own entries.
  bool has_own_centre = false;
  bool has_own_scale = false;
  bool has_own_inflation = false;

  FittedSide() = default;
  // In unit scale, with no centre.
  FittedSide(Side side, Vector counts, Index parts);

  void keep_pattern(const Lines& lines);
};

// By column, in the user's units: a new value further than `radius` from `centre` may be wild. A
// radius of 0 is no fence, and there may be none at all.
struct Fences {
  Vector centre;
  Vector radius;
};

struct Beliefs {
  FittedSide rows;
  FittedSide cols;
  double noise = 0;            // the variance of a real part, at weight 1
  double unseen_variance = 0;  // of components that are too weak to find, or beyond the rank
  Fences fences;

  Layout layout() const;
  // Those about the transposed matrix.
  void transpose() { std::swap(rows, cols); }
};

// Standard deviations in the user's units: of the estimate, and of a new measurement about it.
struct ErrorBars {
  Vector estimate;
  Vector measurement;
};

// At the entries (i[k], j[k]). An index of -1 stands for a line that is not among the fit's.
ErrorBars error_bars(const Beliefs& beliefs, const Index* i, const Index* j, Index count);

// The variance of an entry in stored units: if the lines are taken one by one, and jointly.
struct EntryVariance {
  double separate;
  double joint;
};
std::vector<EntryVariance> entry_variances(const Beliefs& beliefs, const Index* i, const Index* j,
                                           Index count);

// Of real data, in the user's units.
double fitted_value(const Beliefs& beliefs, Index i, Index j);

// Updates the beliefs of `side` from its lines' entries, given those of `other`.
void regress_on(const FittedSide& other, const Layout& layout, const Lines& lines, Side& side,
                double noise);

// Those of least squares, for factors fitted to that share of the entries, with that noise.
Beliefs beliefs_around(const Factors& factors, double noise_std, double share);

}  // namespace ff
