#include "tests/harness.hpp"

#include <atomic>
#include <cstdio>
#include <exception>
#include <vector>

namespace ff::test {
namespace {

struct Test {
  std::string name;
  void (*body)();
};

std::vector<Test>& tests() {
  static std::vector<Test> all;
  return all;
}

std::atomic<int> failures{0};
thread_local std::vector<std::string> labels;

bool passes(const Test& test) {
  failures = 0;
  try {
    test.body();
  } catch (const std::exception& error) {
    std::printf("exception: %s\n", error.what());
    ++failures;
  }
  return failures == 0;
}

}  // namespace

bool add(const char* name, void (*body)()) {
  tests().push_back({name, body});
  return true;
}

void check(bool holds, const char* condition, const char* file, int line) {
  constexpr int kMostPrinted = 20;
  if (holds || ++failures > kMostPrinted) return;
  std::printf("%s:%d: %s\n", file, line, condition);
  for (const std::string& label : labels) std::printf("    with %s\n", label.c_str());
}

Case::Case(std::string label) { labels.push_back(std::move(label)); }
Case::~Case() { labels.pop_back(); }

int run(const std::string& part) {
  int passed = 0, failed = 0;
  for (const Test& test : tests()) {
    if (test.name.find(part) == std::string::npos) continue;
    const bool good = passes(test);
    passed += good;
    failed += !good;
    std::printf("%s %s\n", good ? "ok  " : "FAIL", test.name.c_str());
    std::fflush(stdout);
  }
  std::printf("%d passed, %d failed\n", passed, failed);
  return failed > 0 || passed == 0;
}

}  // namespace ff::test
