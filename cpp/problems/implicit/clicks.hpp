// Clicks or counts, held both by user and by item.
#pragma once

#include "data/samples.hpp"

namespace ff {

// The clicks of each user, or of each item.
class ClickLines {
 public:
  // Adds up repeated entries and drops zeros. Throws on a negative count.
  ClickLines(const Lines& lines, Index other_count);

  // Its values are the strengths, in single precision, that the loss multiplies by the confidence.
  // A strength of 0 makes a click look like any other empty cell.
  Lines lines;

  float* strengths() { return reinterpret_cast<float*>(lines.values.data()); }
  const float* strengths() const { return reinterpret_cast<const float*>(lines.values.data()); }

  // Sets each strength to (count / unit)^exponent.
  void weigh(double unit, double exponent);

  double largest_count() const { return largest_; }
  bool counts_differ() const { return smallest_ < largest_; }
  double mean_strength() const;

 private:
  Buffer<double> counts_;
  double smallest_ = INFINITY, largest_ = 0;
};

struct Clicks {
  ClickLines users, items;

  explicit Clicks(const Samples& samples)
      : users(samples.rows, samples.cols.count), items(samples.cols, samples.rows.count) {}

  Index size() const { return users.lines.entries(); }
};

}  // namespace ff
