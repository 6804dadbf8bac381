// The one symbol that a level's library exports.
#include "kernels/table.hpp"

namespace ff {
namespace {
Kernels own;
}

// For kernels that call one another.
const Kernels& kernels() { return own; }

extern "C" __attribute__((visibility("default"))) void factorflow_kernels(Kernels& table) {
  add_loss_kernels(own);
  add_dense_kernels(own);
  add_diffraction_kernels(own);
  add_sparse_kernels(own);
  add_algebra_kernels(own);
  add_regression_kernels(own);
  add_sampled_kernels(own);
  add_tile_kernels(own);
  table = own;
}

}  // namespace ff
