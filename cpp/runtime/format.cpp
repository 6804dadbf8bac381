#include "runtime/format.hpp"

#include <cstdarg>
#include <cstdio>

namespace ff {

std::string format(const char* pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  std::string text(std::vsnprintf(nullptr, 0, pattern, arguments), '\0');
  va_end(arguments);
  va_start(arguments, pattern);
  std::vsnprintf(text.data(), text.size() + 1, pattern, arguments);
  va_end(arguments);
  return text;
}

}  // namespace ff
