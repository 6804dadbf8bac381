// Choosing and loading the library of one vector level.
#pragma once

#include <string>
#include <vector>

namespace ff {

// The levels that this processor can run, from the narrowest.
std::vector<std::string> supported_levels();

// Makes `kernels()` the table of that library. Called once, at import.
void load_kernels(const std::string& path);

}  // namespace ff
