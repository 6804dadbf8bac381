#include "problems/completion/sampled_gradient.hpp"

namespace ff {

double sampled_gradient(const SparseRows& entries, Storage storage, const Matrix& own,
                        const Matrix& other, bool conjugate_data, Matrix& gradient) {
  // Re(u conj(v)) = u . v and Im(u conj(v)) = u . (i v), as real vectors.
  const Index width = own.rows(), parts = entries.complex ? 2 : 1, stride = round_up(width, 8);
  Buffer<double> table(other.cols() * parts * stride);
  parallel_ranges(other.cols(), ceil_div(kVectorGrain, stride), [&](Range range) {
    for (Index line = range.begin; line < range.end; ++line) {
      double* f = &table[line * parts * stride];
      std::fill_n(f, parts * stride, 0.0);
      std::copy_n(&other(0, line), width, f);
      if (entries.complex)
        as_matrix<Complex>(f + stride, width / 2, 1) =
            Complex(0, conjugate_data ? -1 : 1) * as_matrix<Complex>(f, width / 2, 1);
    }
  });
  gradient.resize(width, entries.rows);
  Matrix tallies(int(kTallies), entries.rows);
  in_parallel(entries, parts * (6 + stride / 2.0), 30, [&](Range range) {
    SparseRows block = entries;
    block.starts += range.begin;
    block.rows = range.size();
    kernels().row_residuals[storage](block, {.own = &own(0, range.begin),
                                             .features = table.data(),
                                             .width = width,
                                             .feature_stride = stride,
                                             .sums = &gradient(0, range.begin),
                                             .tallies = &tallies(0, range.begin)});
    gradient.middleCols(range.begin, range.size()) *= -1;
  });
  return tallies.row(kEnergy).sum();
}

}  // namespace ff
