// The element types that a large operand is read in, without a copy.
#pragma once

#include <cstdint>

#include "runtime/index.hpp"

namespace ff {

enum Storage { kFloat32, kFloat64, kInt16, kUInt16, kInt8, kUInt8, kStorageCount };

// Calls `body` with a zero of the element type.
template <class Body>
auto with_storage(Storage storage, const Body& body) {
  switch (storage) {
    case kFloat32:
      return body(float());
    case kFloat64:
      return body(double());
    case kInt16:
      return body(std::int16_t());
    case kUInt16:
      return body(std::uint16_t());
    case kInt8:
      return body(std::int8_t());
    default:
      return body(std::uint8_t());
  }
}

template <class Body>
void for_each_storage(const Body& body) {
  for (int i = 0; i < kStorageCount; ++i) {
    with_storage(Storage(i), [&](auto zero) { body(Storage(i), zero); });
  }
}

inline Index bytes_of(Storage storage) {
  return with_storage(storage, [](auto zero) { return Index(sizeof zero); });
}

}  // namespace ff
