// What follows from where a tensor's entries are, whatever their values.
#pragma once

#include "problems/tensor/entries.hpp"

namespace ff {

// A random number between 0 and 1 for each fibre, without a table of the fibres.
class FibreDraws {
 public:
  FibreDraws(const TensorShape& shape, Random& random) : keys_(shape.slices()) {
    for (std::uint64_t& key : keys_) key = random.bits();
  }

  // Of the fibre through a cell along that axis; for an axis of -1, of the cell itself.
  double operator()(std::span<const std::int32_t> cell, Index axis) const {
    std::uint64_t key = axis < 0 ? 0 : -keys_[cell[axis]];
    for (const std::int32_t slice : cell) key += keys_[slice];
    return (Random(key).bits() >> 11) * 0x1p-53;
  }

 private:
  std::vector<std::uint64_t> keys_;
};

// Moves some entries to the end, and returns how many. They are whole fibres (the cells along one
// axis) as often as the gaps are, so that predicting them is as hard as filling the gaps.
Index hold_out(TensorEntries& entries, Random& random);

// 1 for each slice that has no entry, and else 0.
Vector empty_slices(const Cells& cells);

// If the entries split the slices of two axes into groups, the factors of one group can be scaled
// against each other, which changes only gaps. Returns the most groups for any two axes.
Index unlinked_groups(const Cells& cells);

// How near the entries come to such a split, from 0 to 1: the second singular value of a random
// walk between the slices of two axes. Returns the largest for any two axes.
double bottleneck(const Cells& cells, Random& random);

}  // namespace ff
