// A matrix in memory, read where it lies.
#pragma once

#include <memory>

#include "kernels/storage.hpp"
#include "operators/operator.hpp"

namespace ff {

struct MatrixView {
  const char* data;
  Storage storage;
  bool complex;
  Index rows, cols;
  Index stride;  // bytes from one row to the next, or one column if `column_major`
  bool column_major = false;
};

constexpr Index kCachedBytes = 12 << 20;  // A matrix of this size stays in the L3 cache.

enum class Preparation {
  kNone,     // for a product or two: nothing is checked or scaled
  kSurvey,   // one pass that checks the entries and finds their scale
  kCompact,  // the same pass also makes a 16-bit copy as the coarse operator, where that saves time
};

std::unique_ptr<Operator> make_dense(const MatrixView& view, Preparation preparation);

}  // namespace ff
