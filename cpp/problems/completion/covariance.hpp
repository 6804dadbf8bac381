// A real table of many records and few features need not be of low rank at all. Its gaps are then
// best filled from the mean and the full covariance of the features, which it does determine.
#pragma once

#include <optional>

#include "data/samples.hpp"
#include "optimize/monitor.hpp"

namespace ff {

class Covariance {
 public:
  // Nothing unless nearly every pair of features is seen together often enough.
  static std::optional<Covariance> of(const Lines& records, Index features, bool has_mean);

  Vector mean;
  Matrix matrix;

  // Expectation-maximisation (Dempster, Laird and Rubin, JRSS B 39, 1977), until the estimate
  // settles. With `seeks_exact_rank` it stops as soon as it is clearly of a lower rank that the
  // records can check, and returns that rank.
  std::optional<Index> fit(Monitor& monitor, bool seeks_exact_rank = false);

  // Whether a few factors, and a noise for each feature, predict as well as the full covariance.
  bool is_of_factors_and_noise() const;

  // By record, once its gaps are filled and the mean is taken out.
  struct Filled {
    Matrix scores;             // its product with `map`, as a row
    Vector squared_distances;  // of Mahalanobis
    Vector counts;             // of the features seen
  };
  Filled fill(const Matrix& map) const;

 private:
  Covariance(const Lines& records, Index features, bool has_mean);

  template <class Body>
  Matrix sum_over_blocks(const Body& body) const;
  bool step();
  double spare_entries(Index rank, int power) const;
  std::optional<Index> exact_rank() const;

  const Lines* records_;
  bool has_mean_;
  double count_ = 0;  // of the records that have entries
  Vector prior_;      // variances
  std::vector<Index> varying_;
};

}  // namespace ff
