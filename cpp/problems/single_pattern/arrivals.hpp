// Where the starts of a search have ended, and what their agreement shows.
#pragma once

#include <span>

#include "problems/single_pattern/pattern.hpp"
#include "solve/evidence.hpp"

namespace ff::single_pattern {

// A start goes no further than this misfit: only the answer is refined to the user's tolerance.
constexpr double kExactMisfit = 1e-4;

struct Arrival {
  Estimate estimate;
  double cut = 0;        // of the schedule that led to it
  double distance = -1;  // to the best arrival; negative until it has been measured
};

// Lower is better. It is the misfit, raised for the pixels that were spent on it.
double score(const Pattern& pattern, const Estimate& estimate);

class Arrivals {
 public:
  explicit Arrivals(const Pattern& pattern) : pattern_(pattern) {}

  void add(std::vector<Arrival> more);
  int count() const { return int(all_.size()); }
  const Arrival& best() const { return all_.front(); }

  Recurrence recurrence() const;
  bool is_confirmed() const { return recurrence().agreeing >= recurrence().needed; }
  // The mean of those that agree, on the support of the best. Noise leaves each of them with the
  // wrong phase in a few faint speckles of its own, which the others outvote.
  Estimate consensus() const;
  // How far from the best the others that agree would be, if they had this misfit.
  double spread(double misfit) const;
  // The distance to one that scores as well as the best, and does not agree.
  std::optional<double> rival_distance() const;

 private:
  // The best, and those that agree with it and score better than any that does not.
  std::span<const Arrival> agreeing() const;

  const Pattern& pattern_;
  std::vector<Arrival> all_;  // by score
};

}  // namespace ff::single_pattern
