#include "operators/row_operator.hpp"

#include <cmath>
#include <stdexcept>
#include <string>

namespace ff {

void adopt_row_sizes(Operator& op, const Buffer<RowSize>& sizes) {
  double peak = 0, total = 0;
  for (Index i = 0; i < op.rows; ++i) {
    if (!std::isfinite(sizes[i].energy) || !std::isfinite(sizes[i].peak)) {
      throw NotFinite("the matrix A holds NaN or infinity in row " + std::to_string(i) +
                      "; all its entries must be finite");
    }
    peak = std::max(peak, sizes[i].peak);
  }
  op.row_energy = Buffer<double>(op.rows);
  for (Index i = 0; i < op.rows; ++i) {
    total += op.row_energy[i] = peak > 0 ? square(sizes[i].peak / peak) * sizes[i].energy : 0;
  }
  if (total == 0) return;
  const double mean = total / op.rows / op.cols;
  op.gain = 1 / (peak * std::sqrt(mean));
  Vector::Map(op.row_energy.data(), op.rows) /= mean;
}

}  // namespace ff
