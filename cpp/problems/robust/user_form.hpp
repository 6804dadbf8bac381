// Between the user's matrix and the one that the solver sees, which is real, row-major and scaled.
// A complex matrix of rank r is a real one of rank 2 r, with twice the columns.
#pragma once

#include "problems/robust/separation.hpp"

namespace ff {

// The rank to seek in the real form.
std::optional<Index> real_rank(const Residuals& data, std::optional<Index> rank);

// Sets the split's factors to the user's.
void adopt_user_factors(Split& split, const Factors& factors);

// With as many columns as the real form has, and not balanced.
Factors user_factors(const Split& split);

// Factors of the real and imaginary parts of a product, in alternate columns.
std::pair<Matrix, Matrix> real_factors(const Factors& factors);

Outliers user_outliers(const Residuals& data, Outliers found);

// The user's row or column for a line of the real form.
Place user_place(const Residuals& data, Axis axis, Index line);

// The axis of the real form that the user's rows lie on.
inline Axis sample_axis(const Residuals& data) {
  return data.transposed ? Axis::kColumns : Axis::kRows;
}

// All 1 if the data have none.
Vector line_gains(const Residuals& data, Axis axis);

// Standard deviations by line of the real form, each combined with its imaginary partner if any.
Matrix join_parts(const Residuals& data, const Matrix& deviations);

// Every observed entry, in the solver's units.
Outliers list_entries(const Residuals& data);

}  // namespace ff
