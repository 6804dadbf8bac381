// Reading a fitted matrix without forming it.
#pragma once

#include "linalg/vectors.hpp"

namespace ff {

// Entries of u v^H for row-major factors of `width` real numbers a row. Throws std::out_of_range.
template <class T>
void sampled_product(const T* u, Index rows, const T* v, Index cols, Index width, bool complex,
                     const Index* i, const Index* j, Index count, T* out);

// The columns already seen in each row.
struct Seen {
  const std::int64_t* starts;
  const std::int32_t* columns;
};

// For each column q of `queries`, the `k` largest entries of `right` q outside row `rows[q]` of
// `seen`, or anywhere if that is -1. Where too few are unseen, the rest are column -1.
void top_columns(const Matrix& right, const Matrix& queries, const Index* rows, const Seen& seen,
                 Index k, Index* columns, double* values);

}  // namespace ff
