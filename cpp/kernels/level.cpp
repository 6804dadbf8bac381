#include "kernels/level.hpp"

#include "kernels/table.hpp"
#include "runtime/platform.hpp"

namespace ff {
namespace {
Kernels loaded;
}

const Kernels& kernels() { return loaded; }

std::vector<std::string> supported_levels() {
  std::vector<std::string> levels = {"baseline"};
  if (platform::runs_avx2()) levels.push_back("avx2");
  if (platform::runs_avx512()) levels.push_back("avx512");
  return levels;
}

void load_kernels(const std::string& path) {
  void* fill = platform::load_symbol(path, "factorflow_kernels");
  reinterpret_cast<void (*)(Kernels&)>(fill)(loaded);
}

}  // namespace ff
