#include "runtime/buffer.hpp"

#include <limits>
#include <mutex>
#include <new>
#include <vector>

#include "runtime/platform.hpp"

namespace ff {
namespace {

constexpr Index kHugePage = 2 << 20;

// malloc gives large blocks back to the system, and faulting them in again can double the time of a
// solve. So the last few are kept for the next. Nobody waits for the lock, which a fork may leave
// held.
class Spares {
 public:
  static constexpr Index kLeast = 128 << 10, kTotal = 64 << 20, kCount = 8;

  void* take(Index bytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return nullptr;
    const auto found = std::ranges::find(blocks_, bytes, &Block::bytes);
    if (found != blocks_.end()) return remove(found);
    if (bytes > kTotal) make_room(kTotal);  // They should not add to a large solve's peak.
    return nullptr;
  }

  bool keep(void* block, Index bytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || bytes > kTotal) return false;
    make_room(bytes);
    blocks_.push_back({block, bytes});
    total_ += bytes;
    return true;
  }

 private:
  struct Block {
    void* data;
    Index bytes;
  };

  void* remove(std::vector<Block>::iterator block) {
    void* data = block->data;
    total_ -= block->bytes;
    blocks_.erase(block);
    return data;
  }

  void make_room(Index bytes) {
    while (total_ + bytes > kTotal || std::ssize(blocks_) == kCount)
      platform::free_aligned(remove(blocks_.begin()));
  }

  std::mutex mutex_;
  std::vector<Block> blocks_;
  Index total_ = 0;
};
Spares& spares = *new Spares;  // Arrays may be released after the statics have been destroyed.

// First touch of small pages costs more than a pass over them, so large blocks ask for huge ones.
Index alignment_for(Index bytes) { return bytes >= kHugePage ? kHugePage : 64; }
Index rounded(Index bytes) { return round_up(bytes, alignment_for(bytes)); }

}  // namespace

void release(void* block, Index bytes) {
  if (bytes < Spares::kLeast || !spares.keep(block, rounded(bytes))) platform::free_aligned(block);
}

void* allocate(Index count, Index item_bytes) {
  if (count == 0) return nullptr;
  if (count < 0 || count > std::numeric_limits<Index>::max() / 2 / item_bytes) {
    throw std::bad_alloc();
  }
  const Index bytes = rounded(count * item_bytes);
  if (void* spare = bytes >= Spares::kLeast ? spares.take(bytes) : nullptr) return spare;
  void* block = platform::allocate_aligned(alignment_for(bytes), bytes);
  if (!block) throw std::bad_alloc();
  if (bytes >= kHugePage) platform::prefer_huge_pages(block, bytes);
  return block;
}

}  // namespace ff
