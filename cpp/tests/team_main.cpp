// For tests that use no kernels.
#include "tests/harness.hpp"

int main() { return ff::test::run(); }
