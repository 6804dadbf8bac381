#include "runtime/buffer.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <limits>
#include <new>
#include <utility>

namespace ff {
namespace {

constexpr Index kHugePage = 2 << 20;

// malloc gives middling blocks back to the system, and faulting them in again would add a fifth to
// a small solve. So each thread keeps its last one.
struct Spare {
  static constexpr Index kLeast = 128 << 10;
  void* block = nullptr;
  Index bytes = 0;
  ~Spare() { std::free(block); }
};
thread_local Spare spare;

}  // namespace

void release(void* block, Index bytes) {
  if (bytes >= Spare::kLeast && bytes < kHugePage) {
    std::swap(block, spare.block);
    spare.bytes = bytes;
  }
  std::free(block);
}

void* allocate(Index count, Index item_bytes) {
  if (count == 0) return nullptr;
  if (count < 0 || count > std::numeric_limits<Index>::max() / 2 / item_bytes) {
    throw std::bad_alloc();
  }
  if (spare.block && count * item_bytes == spare.bytes) return std::exchange(spare.block, nullptr);
  // First touch of small pages costs more than a pass over them, so large blocks ask for huge ones.
  const bool large = count * item_bytes >= kHugePage;
  const Index alignment = large ? kHugePage : 64;
  const Index bytes = round_up(count * item_bytes, alignment);
  void* block = std::aligned_alloc(alignment, bytes);
  if (!block) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  if (large) madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

}  // namespace ff
