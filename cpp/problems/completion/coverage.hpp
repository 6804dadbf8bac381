// How well the number of entries covers a matrix of a given rank. A record is a line of the longer
// side, and a feature one of the shorter. Lines without entries do not count.
#pragma once

#include "data/samples.hpp"
#include "problems/lowrank/factors.hpp"

namespace ff {

class Coverage {
 public:
  explicit Coverage(const Samples& samples)
      : samples_(samples),
        rows_(samples.rows.counts().cwiseMin(1).sum()),
        cols_(samples.cols.counts().cwiseMin(1).sum()) {}

  double rows() const { return rows_; }
  double cols() const { return cols_; }

  double records() const { return std::max(rows_, cols_); }
  double features() const { return std::min(rows_, cols_); }
  double entries_in_a_record() const { return samples_.rows.entries() / records(); }

  // Real numbers observed, for each degree of freedom.
  double oversampling(Index rank) const {
    return samples_.size() /
           std::max(1.0, freedom(rows_, cols_, rank, samples_.rows.complex, false));
  }

  // With room for one more component.
  bool is_ample(Index rank) const { return oversampling(rank + 1) > kAmple; }

  bool has_long_lines() const { return samples_.rows.entries() > kLongLine * features(); }

  // Whether two features are seen together so often that their covariance is known, which leaves
  // no room for a wrong minimum.
  bool shows_covariance(Index rank) const {
    return square(entries_in_a_record() / features()) * records() > 2 * rank + kSparePairs;
  }

  bool shows_noise_of_columns(Index rank) const {
    return is_ample(rank) || (shows_covariance(rank) && oversampling(rank) > kAmple / 2);
  }

 private:
  // Calibrated on planted matrices with entries at random places: from this oversampling, or this
  // many entries in a feature, sweeps find the matrix from a random start.
  static constexpr double kAmple = 3;
  static constexpr double kLongLine = 50;
  static constexpr double kSparePairs = 10;

  const Samples& samples_;
  Index rows_;
  Index cols_;
};

}  // namespace ff
