// All cells of a tensor in single precision, laid out for products along each axis.
#pragma once

#include "problems/tensor/entries.hpp"

namespace ff {

using Field = Eigen::ArrayXf;

// A product along an axis costs its length for every cell, so a long axis is folded into two or
// more: blocks, and places within a block. The grid's axes are in order of length, and the last is
// padded to whole vectors. Cells that folding and padding add are like any other gap.
class Grid {
 public:
  explicit Grid(const TensorShape& shape);

  Index axes() const { return std::ssize(sizes_); }
  const std::vector<Index>& sizes() const { return sizes_; }
  Index size(Index axis) const { return sizes_[axis]; }
  Index cells() const;                        // without the padding
  Index storage() const { return storage_; }  // with it

  Index place(std::span<const std::int32_t> cell) const {
    Index total = 0;
    for (const std::int32_t slice : cell) total += offsets_[slice];
    return total;
  }
  // The tensor's own cells, in row-major order.
  Vector unfolded(const Field& field) const;

  // out = the outer product of one vector for each axis, and 0 in the padding.
  void outer_product(const std::vector<Vector>& vectors, Field& out) const;
  // For each index of an axis, the sum over its slice.
  Vector slice_sums(const Field& field, Index axis) const;
  // The products of the slices of an axis with each other.
  Matrix slice_gram(const Field& field, Index axis) const;

  // A square matrix as `multiply` reads it: row-major, transposed and padded.
  static Eigen::MatrixXf prepared(const Matrix& map);
  // Applies one such map along each axis. `scratch` is overwritten.
  void multiply(const std::vector<Eigen::MatrixXf>& maps, const Field& in, Field& out,
                Field& scratch) const;

 private:
  void multiply_along(Index axis, const Eigen::MatrixXf& map, const float* in, float* out) const;

  const TensorShape* shape_;
  std::vector<Index> sizes_, strides_;
  std::vector<Index> offsets_;  // by slice of the tensor
  Index pitch_, storage_;       // the padded length of the last axis, and of all
};

}  // namespace ff
