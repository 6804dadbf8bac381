#include "problems/tensor/entries.hpp"

#include <limits>
#include <numeric>
#include <stdexcept>

#include "runtime/format.hpp"

namespace ff {

TensorShape::TensorShape(std::vector<Index> sizes) : sizes_(std::move(sizes)), firsts_{0} {
  if (axes() < 1 || axes() > kMaxAxes) {
    throw std::invalid_argument(format("T has %td axes; expected at most %td", axes(), kMaxAxes));
  }
  for (const Index size : sizes_) {
    if (size < 1 || size > std::numeric_limits<std::int32_t>::max() - slices()) {
      throw std::invalid_argument("the lengths of the axes of T must add up to less than 2^31");
    }
    firsts_.push_back(slices() + size);
  }
}

double TensorShape::cells() const {
  return std::accumulate(sizes_.begin(), sizes_.end(), 1.0, std::multiplies());
}

Buffer<std::int32_t> TensorShape::slices_of(const Index* indices, Index count) const {
  Buffer<std::int32_t> slices(count * axes());
  parallel_ranges(count, kVectorGrain, [&](Range range) {
    for (Index axis = 0; axis < axes(); ++axis) {
      for (Index cell = range.begin; cell < range.end; ++cell) {
        const Index index = indices[axis * count + cell];
        if (index < 0 || index >= size(axis)) {
          throw std::out_of_range(format("axis %td has no index %td", axis, index));
        }
        slices[cell * axes() + axis] = first_slice(axis) + index;
      }
      checkpoint();
    }
  });
  return slices;
}

SlicedEntries::SlicedEntries(const Cells& cells, const Vector& values)
    : shape_(cells.shape), by_axis_(shape_->axes()), counts_(shape_->slices()) {
  const Index axes = shape_->axes();
  parallel_for(axes, [&](Index axis) {
    const Index first = shape_->first_slice(axis), size = shape_->size(axis);
    SortedEntries& sorted = by_axis_[axis];
    sorted.starts = Buffer<std::int64_t>(size + 2, 0);
    sorted.slices = Buffer<std::int32_t>(cells.count * axes);
    sorted.values.resize(cells.count);

    // A counting sort. Once the entries are placed, `next` holds the end of each slice.
    std::int64_t* next = sorted.starts.data() + 1;
    for (Index e = 0; e < cells.count; ++e) ++next[cells[e][axis] - first + 1];
    for (Index index = 0; index < size; ++index) {
      counts_[first + index] = next[index + 1];
      next[index + 1] += next[index];
    }
    for (Index e = 0; e < cells.count; ++e) {
      const Index place = next[cells[e][axis] - first]++;
      for (Index a = 0; a < axes; ++a) sorted.slices[place * axes + a] = cells[e][a];
      sorted.values[place] = values[e];
      if (e % 65536 == 0) checkpoint();
    }
  });
}

}  // namespace ff
