// The part of a line's prior mean that its features predict (Agarwal and Chen, "Regression-based
// latent factor models", KDD 2009):
//   theta ~ N(prior_mean + slopes z, prior_covariance),
// where z holds the line's standardised features, and a flag for each one that it lacks. A line
// with gaps has a wider prior, by what the features in them would have explained.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "linalg/vectors.hpp"

namespace ff {

// As the user gave them: a row for each line, with NaN for gaps. Either may be empty.
struct Covariates {
  Matrix rows;
  Matrix cols;

  bool any() const { return rows.size() || cols.size(); }
};

// What the lines' entries say of their prior means, in coordinates in which the prior covariance is
// the identity. Each has a row for each line; that of a line without entries is zero.
struct Surprises {
  Matrix pulls;        // the gradient of the log marginal likelihood
  Matrix reliability;  // its curvature, which is 1 - the posterior variance
  Matrix to_white;
  Matrix from_white;
};

struct Trend {
  // The unknown share is rounded to one of so many: 0, and the powers of 2 up to 1.
  static constexpr int kTiers = 10;

  // For each feature, and then for each flag. Those of scale 0 do not vary, and are not in z.
  Vector centre;
  Vector scale;

  Matrix slopes;
  Matrix doubt;          // times a line's leverage, the error covariance of its shift
  Matrix explained;      // the covariance of the shifts
  Matrix leverage_root;  // the leverage is |leverage_root^T z|^2
  Vector importance;     // each feature's share in what is explained

  // By line.
  Matrix shifts;  // slopes z; a finished fit does not keep them
  Vector leverage;
  Vector unknown;  // the share of the importance that is in its gaps

  Trend() = default;
  // With no slopes yet, for lines that have `counts` entries. None if no feature varies among them.
  static std::optional<Trend> of(const Matrix& raw, const Vector& counts, Index size);

  int tier_of(Index line) const;
  Matrix widened(const Matrix& prior_covariance, int tier) const;

  void clear(Index size);
  // Makes so many unknowns, from `first` on, random functions of the features, of that variance.
  void draw_slopes(Index first, Index count, double variance, Random& random);
  // theta becomes map theta, up to a constant.
  void transform(const Matrix& map);
  // A Newton step on the marginal likelihood, with the shrinkage that the evidence favours. Returns
  // the scatter that the slopes' own error has taken out of the residuals, summed over the lines.
  Matrix learn(const Surprises& surprises);
  // Ends the learning, and sets what error bars need.
  void finish(const Matrix& raw);
  // Sets all that is by line, for the lines with these features.
  void apply_to(const Matrix& raw);

 private:
  Matrix standardized(const Matrix& raw) const;
  // Sets all that follows from the slopes, but the leverage.
  void follow_slopes();

  // While it learns.
  struct Design {
    Matrix z;                                   // a row for each line
    Matrix covariance;                          // of z, over the lines that have entries
    std::vector<std::pair<Index, Index>> gaps;  // their lines and features
  };
  std::shared_ptr<const Design> design_;
  Vector weights_;  // of the lines in the Gram matrix
  Matrix gram_;
  Vector relevance_;  // the relative prior variance of each row of z's slopes
};

}  // namespace ff
