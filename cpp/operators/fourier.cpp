#include "operators/fourier.hpp"

#include "runtime/team.hpp"

namespace ff {

void FourierTransform::operator()(void* in, void* out) const {
  if (slabs == 0 || team_size() == 1) {
    whole(in, out);
    return;
  }
  constexpr Index kCacheLine = 64;
  char* source = static_cast<char*>(in);
  char* target = static_cast<char*>(out);
  parallel_ranges(slabs, 1, [&](Range range) {
    for (Index i = range.begin; i < range.end; ++i) {
      slab(source + i * slab_bytes, target + i * slab_bytes);
    }
  });
  parallel_ranges(slab_bytes / kCacheLine, 1, [&](Range range) {
    for (Index i = range.begin; i < range.end; ++i) {
      strip(target + i * kCacheLine, target + i * kCacheLine);
    }
  });
}

}  // namespace ff
