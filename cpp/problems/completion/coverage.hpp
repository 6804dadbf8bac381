// How well a pattern of entries covers a matrix of a given rank. A record is a line of the longer
// side, and a feature one of the shorter.
#pragma once

#include "data/samples.hpp"
#include "problems/lowrank/factors.hpp"

namespace ff {

class Coverage {
 public:
  explicit Coverage(const Samples& samples) : samples_(samples) {}

  double records() const { return std::max(samples_.rows.count, samples_.cols.count); }
  double features() const { return std::min(samples_.rows.count, samples_.cols.count); }
  double entries_in_a_record() const { return samples_.rows.entries() / records(); }

  // Those that hold every feature.
  Index complete_records() const {
    const Lines& lines = samples_.rows.count >= samples_.cols.count ? samples_.rows : samples_.cols;
    Index count = 0;
    for (Index line = 0; line < lines.count; ++line) {
      if (lines.entries_of(line) < features()) continue;
      std::vector<bool> seen(features());  // An entry may be repeated.
      for (Index e = lines.starts[line]; e < lines.starts[line + 1]; ++e)
        seen[lines.others[e]] = true;
      count += std::find(seen.begin(), seen.end(), false) == seen.end();
    }
    return count;
  }

  // Real numbers observed, for each degree of freedom.
  double oversampling(Index rank) const {
    return samples_.size() / std::max(1.0, freedom(samples_.rows.count, samples_.cols.count, rank,
                                                   samples_.rows.complex, false));
  }

  // A line with no more entries than unknowns neither helps nor hinders the rest.
  double oversampling_of_long_lines(Index rank) const {
    double entries = samples_.rows.entries(), lines = 0;
    for (const Lines* side : {&samples_.rows, &samples_.cols}) {
      for (Index line = 0; line < side->count; ++line)
        side->entries_of(line) > rank ? lines += 1 : entries -= side->entries_of(line);
    }
    return entries / std::max(1.0, rank * (lines - rank));
  }

  // Both of rows and of columns.
  bool has_long_lines() const { return entries_in_a_record() > 50; }
  bool has_short_lines() const { return samples_.rows.entries() < 25 * features(); }

  bool is_ample(Index rank) const { return oversampling(rank + 1) > 3; }

  // Whether two features are seen together so often that their covariance is known, which leaves
  // no room for a wrong minimum.
  bool shows_covariance(Index rank) const {
    return square(entries_in_a_record() / features()) * records() > 2 * rank + 10;
  }

 private:
  const Samples& samples_;
};

}  // namespace ff
