// printf into a string, for messages.
#pragma once

#include <string>

namespace ff {

std::string format(const char* pattern, ...) __attribute__((format(printf, 1, 2)));

}  // namespace ff
