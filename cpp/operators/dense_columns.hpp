// The fused sweep over a column-major matrix, with products in T.
//
// A band of its rows is the transpose of a row-major block, so the two kernels swap roles.
#pragma once

#include "operators/dense.hpp"
#include "operators/row_operator.hpp"

namespace ff {

template <class T>
class DenseColumns : public RowOperator {
 public:
  explicit DenseColumns(const MatrixView& view);

  void sweep(const Sweep& sweep) const override;
  // A few rows at a time would use a sliver of each page.
  std::optional<Subsets> subsets(Index, double) const override { return std::nullopt; }
  bool has_cheap_rows() const override {
    return rows * length() * bytes_of(view_.storage) <= kCachedBytes;
  }
  void read_row(Index row, double* out) const override;
  Vector column_energy(const double* weight, Random&) const override;

 private:
  MatrixView view_;
};

// Copies rows of a column-major matrix into row-major `tile`.
void gather_rows(const MatrixView& view, Range range, char* tile);

}  // namespace ff
