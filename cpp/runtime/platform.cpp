#include "runtime/platform.hpp"

#ifdef _WIN32
#include <malloc.h>
#include <windows.h>
#else
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <stdexcept>

namespace ff::platform {

#ifdef _WIN32

void* allocate_aligned(Index alignment, Index bytes) { return _aligned_malloc(bytes, alignment); }

void free_aligned(void* block) { _aligned_free(block); }

Index physical_memory() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  GlobalMemoryStatusEx(&status);
  return static_cast<Index>(status.ullTotalPhys);
}

void* load_symbol(const std::string& path, const char* name) {
  std::wstring wide(path.size() + 1, L'\0');
  MultiByteToWideChar(CP_UTF8, 0, path.c_str(), -1, wide.data(), static_cast<int>(wide.size()));
  const HMODULE library = LoadLibraryW(wide.c_str());
  const FARPROC symbol = library ? GetProcAddress(library, name) : nullptr;
  if (!symbol) throw std::runtime_error(path + ": Windows error " + std::to_string(GetLastError()));
  return reinterpret_cast<void*>(symbol);
}

std::int64_t process_id() { return GetCurrentProcessId(); }

// The shortest sleep lasts a tick of the scheduler, 16 ms by default.
void nap() { std::this_thread::yield(); }

#else

void* allocate_aligned(Index alignment, Index bytes) {
  return std::aligned_alloc(alignment, bytes);
}

void free_aligned(void* block) { std::free(block); }

Index physical_memory() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE); }

void* load_symbol(const std::string& path, const char* name) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = library ? dlsym(library, name) : nullptr;
  if (!symbol) throw std::runtime_error(dlerror());
  return symbol;
}

std::int64_t process_id() { return getpid(); }

void nap() { std::this_thread::sleep_for(std::chrono::microseconds(20)); }

#endif

namespace {
int all_cores() { return std::max<int>(1, std::thread::hardware_concurrency()); }
}  // namespace

#ifdef __linux__

void prefer_huge_pages(void* block, Index bytes) { madvise(block, bytes, MADV_HUGEPAGE); }

int usable_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : all_cores();
}

int current_core() { return sched_getcpu(); }

void bind_this_thread(std::span<const int> cores) {
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  for (const int core : cores) CPU_SET(core, &chosen);
  sched_setaffinity(0, sizeof chosen, &chosen);
}

// Linux may start a thread on its creator's core, where it waits for milliseconds beside an idle
// one. Barring that core for an instant moves it.
void move_off_this_core(std::thread& thread) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(sched_getcpu(), &others);
  pthread_setaffinity_np(thread.native_handle(), sizeof others, &others);
  pthread_setaffinity_np(thread.native_handle(), sizeof allowed, &allowed);
}

#else

void prefer_huge_pages(void*, Index) {}
int usable_cores() { return all_cores(); }
int current_core() { return -1; }
void bind_this_thread(std::span<const int>) {}
void move_off_this_core(std::thread&) {}

#endif

#if !defined(__x86_64__)

bool runs_avx2() { return false; }
bool runs_avx512() { return false; }

#elif defined(_WIN32)

// Microsoft's runtime lacks __builtin_cpu_supports. Windows reports the leading extension alone;
// the processors that it runs on have the others with it.
bool runs_avx2() { return IsProcessorFeaturePresent(PF_AVX2_INSTRUCTIONS_AVAILABLE); }
bool runs_avx512() { return IsProcessorFeaturePresent(PF_AVX512F_INSTRUCTIONS_AVAILABLE); }

#else

bool runs_avx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi2");
}

bool runs_avx512() {
  return runs_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

#endif

void pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace ff::platform
