// The one symbol that a level's library exports.
#include "kernels/table.hpp"

#ifdef _WIN32
#define FF_EXPORT __declspec(dllexport)
#else
#define FF_EXPORT __attribute__((visibility("default")))
#endif

namespace ff {
namespace {
Kernels own;
}

// For kernels that call one another.
const Kernels& kernels() { return own; }

extern "C" FF_EXPORT void factorflow_kernels(Kernels& table) {
  add_loss_kernels(own);
  add_dense_kernels(own);
  add_diffraction_kernels(own);
  add_scan_kernels(own);
  add_reflection_kernels(own);
  add_sparse_kernels(own);
  add_algebra_kernels(own);
  add_regression_kernels(own);
  add_projection_kernels(own);
  add_sampled_kernels(own);
  add_tile_kernels(own);
  add_implicit_kernels(own);
  add_outer_product_kernels(own);
  add_padded_product_kernels(own);
  table = own;
}

}  // namespace ff
