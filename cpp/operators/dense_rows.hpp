// The fused sweep over a row-major matrix, with products in T.
//
// A complex row is taken as real numbers. Its product with x is then two real products, with
// conj(x) and i conj(x), and its adjoint combines two real adjoints in the same way.
#pragma once

#include "operators/dense.hpp"
#include "operators/row_operator.hpp"

namespace ff {

template <class T>
class DenseRows : public RowOperator {
 public:
  // `padded` rows may be read up to a multiple of kPadding, where they hold zeros.
  explicit DenseRows(const MatrixView& view, bool padded = false);

  void sweep(const Sweep& sweep) const override;
  void read_row(Index row, double* out) const override;
  Vector column_energy(const double* weight, Random&) const override;

  Buffer<double> row_scale;  // optional factors on the stored rows

 private:
  struct Workspace {
    Buffer<T> vectors, totals, products;
    std::vector<Sums> sums;
  };

  void pack(const Sweep& sweep, T* vectors) const;
  void unpack(const Sweep& sweep, T* totals, Index tasks) const;

  MatrixView view_;
  Index read_length_, padded_length_;
  PerWorker<Workspace> workspaces_;
};

}  // namespace ff
