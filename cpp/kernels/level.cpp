#include "kernels/level.hpp"

#include <dlfcn.h>

#include <stdexcept>

#include "kernels/table.hpp"

namespace ff {
namespace {
Kernels loaded;
}

const Kernels& kernels() { return loaded; }

std::vector<std::string> supported_levels() {
  std::vector<std::string> levels = {"baseline"};
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2")) {
    return levels;
  }
  levels.push_back("avx2");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    levels.push_back("avx512");
  }
#endif
  return levels;
}

void load_kernels(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* fill = library ? dlsym(library, "factorflow_kernels") : nullptr;
  if (!fill) throw std::runtime_error(dlerror());
  reinterpret_cast<void (*)(Kernels&)>(fill)(loaded);
}

}  // namespace ff
