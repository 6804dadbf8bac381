// All that the core asks of the operating system and the processor. A port changes platform.cpp.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <thread>

#include "runtime/index.hpp"

namespace ff::platform {

// Null if there is no room. `bytes` is a multiple of `alignment`.
void* allocate_aligned(Index alignment, Index bytes);
void free_aligned(void* block);
void prefer_huge_pages(void* block, Index bytes);
Index physical_memory();

// From a shared library, which stays loaded. `path` is UTF-8. Throws std::runtime_error.
void* load_symbol(const std::string& path, const char* name);

// Whether the processor and the system support all that the kernels of that level use.
bool runs_avx2();
bool runs_avx512();

std::int64_t process_id();

// The cores that this thread may run on.
int usable_cores();
// The core that it is on, or -1 where the system does not say.
int current_core();
// These two are hints, which only Linux takes.
void bind_this_thread(std::span<const int> cores);
void move_off_this_core(std::thread& thread);

// One turn of a spinning loop.
void pause();
// Gives up the core for well under a millisecond.
void nap();

}  // namespace ff::platform
