// The observed entries of a matrix, held both by rows and by columns.
#pragma once

#include "kernels/table.hpp"
#include "operators/dense.hpp"

namespace ff {

// Calls body(rows) on runs of about equal cost in cycles, short enough to be interrupted between.
void in_parallel(const SparseRows& rows, double entry_cost, double row_cost,
                 const std::function<void(Range)>& body);

// Entries grouped by line: a row or a column.
struct Lines {
  Index count = 0;
  Storage storage = kFloat64;
  bool complex = false;
  Buffer<std::int64_t> starts;
  Buffer<std::int32_t> others;  // the column within a row, or the row within a column
  Buffer<char> values;

  Index entries() const { return starts[count]; }
  Index entries_of(Index line) const { return starts[line + 1] - starts[line]; }
  Vector counts() const;  // of each line's entries
  Index parts() const { return complex ? 2 : 1; }
  SparseRows view(Range range) const {
    return {starts.data() + range.begin, others.data(), values.data(), range.size(), complex};
  }

  SparseRows view() const { return view({0, count}); }

  void in_parallel(double entry_cost, double line_cost,
                   const std::function<void(Range)>& body) const {
    ff::in_parallel(view(), entry_cost, line_cost, body);
  }

  // Calls body(line, other, part, value), which may change the value. Lines run in parallel.
  template <class Body>
  void for_each_value(const Body& body) {
    in_parallel(4, 4, [&](Range range) {
      const auto run = [&](auto* numbers, Index parts) {
        for (Index line = range.begin; line < range.end; ++line) {
          for (Index e = starts[line], end = starts[line + 1]; e < end; ++e) {
            for (Index part = 0; part < parts; ++part)
              body(line, Index(others[e]), part, numbers[e * parts + part]);
          }
        }
      };
      if (storage == kFloat32)
        run(reinterpret_cast<float*>(values.data()), parts());
      else if (complex)
        run(reinterpret_cast<double*>(values.data()), 2);
      else
        run(reinterpret_cast<double*>(values.data()), 1);
    });
  }
};

struct Samples {
  Lines rows, cols;

  // Real numbers observed.
  double size() const { return double(rows.entries()) * rows.parts(); }
  double precision() const {
    return rows.storage == kFloat32 ? kRounding<float> : kRounding<double>;
  }

  // value = value * factor[column] - shift(part, column).
  void rescale(const Vector& factor, const Matrix& shift);
  void transpose() { std::swap(rows, cols); }
  // Of the entries for which is_unwanted(row, column, real part) holds.
  void remove(const std::function<bool(Index, Index, double)>& is_unwanted);
  Samples copy() const;
};

// Entries in any order. NaN is skipped.
struct Triplets {
  Index rows, cols, count;
  const void *row_indices, *col_indices;
  bool wide_indices;  // 64 bits rather than 32
  const void* values;
  Storage storage;
  bool complex;
  bool may_repeat;
};

// These throw on an infinity or an index out of range. `observed` is null, or a byte for each
// entry in the matrix's own layout.
Samples collect_samples(const Triplets& triplets);
Samples collect_samples(const MatrixView& matrix, const MatrixView* observed);

}  // namespace ff
