// The observed entries of a matrix, read where they lie. Each function calls
// body(row, col, value), with `value` pointing to `Parts` numbers of type S, and throws on an
// infinity or an index out of range.
#pragma once

#include <cmath>
#include <stdexcept>
#include <string>

#include "data/samples.hpp"

namespace ff {

inline std::string place(Index row, Index col) {
  return std::string("(").append(std::to_string(row) + ", " + std::to_string(col) + ")");
}

[[noreturn]] inline void refuse_infinity(Index row, Index col) {
  throw std::invalid_argument("M holds an infinity at " + place(row, col) +
                              "; expected finite values, or NaN for a gap");
}

template <class S, int Parts>
inline __attribute__((always_inline)) bool is_observed(const S* value, Index row, Index col) {
  const double probe = Parts == 1 ? value[0] * 0.0 : value[0] * 0.0 + value[Parts - 1] * 0.0;
  if (probe == 0) return true;
  if (std::isinf(double(value[0])) || std::isinf(double(value[Parts - 1])))
    refuse_infinity(row, col);
  return false;
}

// `t` is a copy, so that the compiler knows that `body` does not write to it.
template <class S, int Parts, class I, class Body>
void for_each_entry(const Triplets t, const Body& body) {
  for (Index e = 0; e < t.count; ++e) {
    const Index row = static_cast<const I*>(t.row_indices)[e];
    const Index col = static_cast<const I*>(t.col_indices)[e];
    if (size_t(row) >= size_t(t.rows) || size_t(col) >= size_t(t.cols)) {
      throw std::invalid_argument("M has an entry at " + place(row, col) + ", outside its shape " +
                                  place(t.rows, t.cols));
    }
    const S* value = static_cast<const S*>(t.values) + e * Parts;
    if (is_observed<S, Parts>(value, row, col)) body(row, col, value);
    if (e % 65536 == 0) checkpoint();
  }
}

template <class S, int Parts, class Body>
void for_each_entry(const MatrixView& m, const MatrixView* observed, const Body& body) {
  const Index outer = m.column_major ? m.cols : m.rows;
  const Index inner = m.column_major ? m.rows : m.cols;
  std::vector<std::int32_t> found(inner + 1);
  for (Index a = 0; a < outer; ++a) {
    const S* line = reinterpret_cast<const S*>(m.data + a * m.stride);
    const char* mask = observed ? observed->data + a * observed->stride : nullptr;
    Index count = 0;
    for (Index b = 0; b < inner; ++b) {  // without a branch, which random gaps would defeat
      found[count] = b;
      const bool is_unmasked = !mask || mask[b];
      count += is_unmasked & !std::isnan(line[b * Parts]);
    }
    for (Index k = 0; k < count; ++k) {
      const Index b = found[k];
      const Index row = m.column_major ? b : a;
      const Index col = m.column_major ? a : b;
      if (is_observed<S, Parts>(line + b * Parts, row, col)) body(row, col, line + b * Parts);
    }
    if (a % 16 == 0) checkpoint();
  }
}

}  // namespace ff
