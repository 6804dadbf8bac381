#include <algorithm>
#include <cstdio>

#include "kernels/level.hpp"
#include "tests/harness.hpp"

int main(int count, char** arguments) {
  constexpr int kSkipped = 77;  // as ctest is told
  if (count < 3) {
    std::puts("usage: core_tests LEVEL KERNEL_LIBRARY [PART_OF_A_TEST_NAME]");
    return 2;
  }
  if (std::ranges::count(ff::supported_levels(), std::string(arguments[1])) == 0) return kSkipped;
  ff::load_kernels(arguments[2]);
  return ff::test::run(count > 3 ? arguments[3] : "");
}
