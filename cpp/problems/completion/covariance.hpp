// A real table of many records and few features need not be of low rank at all. Its gaps are then
// best filled from the mean and the full covariance of the features, which it does determine.
#pragma once

#include <optional>

#include "data/samples.hpp"
#include "optimize/monitor.hpp"

namespace ff {

class Covariance {
 public:
  // Nothing unless every pair of features is seen together often enough.
  static std::optional<Covariance> of(const Lines& records, Index features, bool has_mean);

  Vector mean;
  Matrix matrix;

  // Expectation-maximisation, until the estimate settles. Gives up, and returns false, at a sign
  // that a rank of at least `suspected`, with or without noise, would explain the table.
  bool fit(Monitor& monitor, std::optional<Index> suspected);

 private:
  Covariance(const Lines& records, Index features, bool has_mean);

  template <class Body>
  Matrix sum_over_blocks(const Body& body) const;
  bool step();
  Index shortest_tail() const;
  bool is_nearly_singular() const;
  bool has_gap(Index least_rank) const;
  bool has_flat_tail() const;

  const Lines* records_;
  bool has_mean_;
  double count_ = 0;  // of the records that have entries
  Vector prior_;      // variances
  std::vector<Index> varying_;
};

}  // namespace ff
