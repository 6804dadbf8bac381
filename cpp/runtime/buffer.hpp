// Uninitialised storage, aligned for vector loads.
#pragma once

#include <algorithm>
#include <memory>

#include "runtime/index.hpp"

namespace ff {

// Throws std::bad_alloc.
void* allocate(Index count, Index item_bytes);
void release(void* block, Index bytes);

template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) : data_(static_cast<T*>(allocate(size, sizeof(T))), {size}) {}
  Buffer(Index size, T value) : Buffer(size) { std::fill_n(data(), size, value); }

  // Null while empty, so that an optional array can be handed on as it is.
  T* data() { return data_.get(); }
  const T* data() const { return data_.get(); }
  Index size() const { return data_ ? data_.get_deleter().size : 0; }
  bool empty() const { return size() == 0; }
  T& operator[](Index i) { return data_.get()[i]; }
  const T& operator[](Index i) const { return data_.get()[i]; }

  // Scratch space: the contents are lost when it has to grow.
  T* at_least(Index size) {
    if (size > this->size()) *this = Buffer(size);
    return data();
  }

  Buffer copy() const {
    Buffer result(size());
    std::copy_n(data(), size(), result.data());
    return result;
  }

 private:
  struct Free {
    Index size;
    void operator()(T* pointer) const { release(pointer, size * sizeof(T)); }
  };
  std::unique_ptr<T, Free> data_{nullptr, {0}};
};

}  // namespace ff
