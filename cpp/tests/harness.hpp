// Tests that need nothing but the compiler, so that they also build for other systems.
//
//   FF_TEST(sums_are_right) {
//     const Case label(format("%d terms", count));  // optional; printed with a failure
//     FF_CHECK(sum(count) == expected);
//   }
#pragma once

#include <string>

#include "runtime/format.hpp"

#define FF_TEST(name)                                                           \
  static void name();                                                           \
  [[maybe_unused]] static const bool name##_added = ff::test::add(#name, name); \
  static void name()

// A failure is recorded, and the test goes on. Any thread may check.
#define FF_CHECK(...) ff::test::check(bool(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

namespace ff::test {

bool add(const char* name, void (*body)());
void check(bool holds, const char* condition, const char* file, int line);

// Names the row of a table that this thread is checking, for as long as it lives.
class Case {
 public:
  explicit Case(std::string label);
  Case(const Case&) = delete;
  ~Case();
};

template <class Exception, class Body>
bool throws(const Body& body) {
  try {
    body();
  } catch (const Exception&) {
    return true;
  }
  return false;
}

// Runs the tests whose names contain `part`, and returns the program's exit status.
int run(const std::string& part = "");

}  // namespace ff::test
