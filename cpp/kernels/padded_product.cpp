// Products with a small matrix in single precision. Its rows are padded to whole vectors and stay
// in the cache, so neither operand is packed, which at these sizes would take as long as the
// product.
#include "kernels/simd.hpp"
#include "kernels/table.hpp"

namespace ff {
namespace {

using namespace simd;
using V = Vec<float>;
constexpr int kWidth = kLanes<float>;

// R rows and B vectors of the product, held in registers.
template <int R, int B>
void product_tile(const PaddedProduct& p, Index row, Index column) {
  V totals[R * B] = {};
  const float* a = p.a + row * p.row_stride;
  const float* b = p.b + column;
  for (Index k = 0; k < p.depth; ++k) {
    unroll<R * B>([&](auto e) FF_INLINE_LAMBDA {
      totals[e] += a[e / B * p.row_stride] * load<float>(b + e % B * kWidth);
    });
    a += p.depth_stride;
    b += p.b_stride;
  }
  const Index stride = p.out_stride;
  float* out = p.out + row * stride + column;
  unroll<R * B>([&](auto e)
                    FF_INLINE_LAMBDA { store(out + e / B * stride + e % B * kWidth, totals[e]); });
}

template <int R>
void product_rows(const PaddedProduct& p, Index row) {
  constexpr int kMost = kRegisters / 8;
  Index column = 0;
  for (; column + kMost * kWidth <= p.width; column += kMost * kWidth) {
    product_tile<R, kMost>(p, row, column);
  }
  const Index left = (p.width - column) / kWidth;
  unroll<kMost - 1>([&](auto b) FF_INLINE_LAMBDA {
    if (left == b + 1) product_tile<R, b + 1>(p, row, column);
  });
}

void padded_product(const PaddedProduct& p) {
  Index row = 0;
  for (; row + 6 <= p.rows; row += 6) product_rows<6>(p, row);
  for (; row + 2 <= p.rows; row += 2) product_rows<2>(p, row);
  if (row < p.rows) product_rows<1>(p, row);
}

}  // namespace

void add_padded_product_kernels(Kernels& table) { table.padded_product = padded_product; }

}  // namespace ff
