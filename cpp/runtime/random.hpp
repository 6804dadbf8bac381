// Random draws that are the same with every standard library (SplitMix64).
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "runtime/index.hpp"

namespace ff {

class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t bits() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  Random fork() { return Random(bits()); }

  Index below(Index limit) { return static_cast<Index>(bits() % limit); }

  // A sum of four uniform draws with variance 1: normal enough for starts and probes, and cheap.
  double normal() {
    const std::uint64_t z = bits();
    const auto sum = (z & 0xffff) + (z >> 16 & 0xffff) + (z >> 32 & 0xffff) + (z >> 48);
    return (static_cast<int>(sum) - 131070) * (1.7320508075688772 / 65536);
  }

  template <class T>
  void fill_normal(T* values, Index size, double deviation = 1) {
    for (Index i = 0; i < size; ++i) values[i] = static_cast<T>(deviation * normal());
  }

  void shuffle(std::vector<Index>& items) {
    for (Index i = std::ssize(items); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
  }

 private:
  std::uint64_t state_;
};

}  // namespace ff
