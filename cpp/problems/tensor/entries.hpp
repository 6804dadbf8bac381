// The observed entries of a tensor.
#pragma once

#include <span>

#include "kernels/table.hpp"
#include "linalg/vectors.hpp"
#include "runtime/buffer.hpp"
#include "runtime/team.hpp"

namespace ff {

// A slice is the cells with one index on one axis. The slices of all axes are numbered together, so
// that a cell is a list of slices, one from each axis.
class TensorShape {
 public:
  // Throws unless there are 1 to kMaxAxes axes, and 32 bits can number the slices.
  explicit TensorShape(std::vector<Index> sizes);

  Index axes() const { return std::ssize(sizes_); }
  Index size(Index axis) const { return sizes_[axis]; }
  Index first_slice(Index axis) const { return firsts_[axis]; }
  Index slices() const { return firsts_.back(); }
  double cells() const;

  // The slices of `count` cells, from their indices: first all on axis 0, then all on axis 1, and
  // so on. Throws std::out_of_range.
  Buffer<std::int32_t> slices_of(const Index* indices, Index count) const;

 private:
  std::vector<Index> sizes_, firsts_;
};

// A list of cells, which it does not own.
struct Cells {
  const TensorShape* shape;
  const std::int32_t* slices;
  Index count;

  std::span<const std::int32_t> operator[](Index cell) const {
    return {slices + cell * shape->axes(), size_t(shape->axes())};
  }
  Cells part(Range range) const {
    return {shape, slices + range.begin * shape->axes(), range.size()};
  }
};

struct TensorEntries {
  TensorShape shape;
  Buffer<std::int32_t> slices;
  Vector values;
  double precision;  // of the type that the values came in

  Cells cells() const { return {&shape, slices.data(), values.size()}; }
};

// Entries in the order of their slices on one axis.
struct SortedEntries {
  Buffer<std::int64_t> starts;  // of each slice
  Buffer<std::int32_t> slices;
  Vector values;
};

// The same entries, sorted once for each axis.
class SlicedEntries {
 public:
  SlicedEntries(const Cells& cells, const Vector& values);

  const TensorShape& shape() const { return *shape_; }
  Index size() const { return by_axis_[0].values.size(); }
  const SortedEntries& along(Index axis) const { return by_axis_[axis]; }
  Cells cells(Index axis) const { return {shape_, by_axis_[axis].slices.data(), size()}; }

  // The number of entries in each slice.
  const Vector& counts() const { return counts_; }

 private:
  const TensorShape* shape_;
  std::vector<SortedEntries> by_axis_;
  Vector counts_;
};

}  // namespace ff
