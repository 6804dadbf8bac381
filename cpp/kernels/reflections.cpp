// The pointwise steps between the transforms of a single pattern.
#include <algorithm>
#include <limits>

#include "kernels/simd.hpp"
#include "kernels/table.hpp"

namespace ff {
namespace {

using namespace simd;

// Lane i of two vectors of complex numbers belongs to this entry.
constexpr int first_entries(int i) { return i / 2; }
template <class T>
constexpr int last_entries(int i) {
  return (kLanes<T> + i) / 2;
}

template <class T>
ModulusSums project_modulus(const ModulusProjection<T>& p) {
  constexpr Index kRun = 32 * kPadding;  // entries summed in T before the sum is widened
  const T floor = p.background + std::numeric_limits<T>::min();
  const T gain = p.gain;
  const T less = p.less;
  T* const wave = p.wave;
  const T* const amplitudes = p.amplitude;
  ModulusSums sums;
  for (Index start = 0; start < p.size; start += kRun) {
    Vec<T> squares{};
    Vec<T> excess{};
    const Index end = std::min(start + kRun, p.size);
    for (Index j = start; j < end; j += kLanes<T>) {
      const Vec<T> first = load<T>(wave + 2 * j);
      const Vec<T> last = load<T>(wave + 2 * j + kLanes<T>);
      const Vec<T> model = sqrt(fold(first * first, last * last) + floor);
      const Vec<T> amplitude = load<T>(amplitudes + j);
      const Vec<T> miss = amplitude < 0 ? Vec<T>{} : amplitude - model;
      const Vec<T> relative = miss / model;
      squares += miss * miss;
      excess += relative;
      const Vec<T> factor = gain * (relative + (1 - less));
      store(wave + 2 * j, first * shuffle<first_entries>(factor, factor));
      store(wave + 2 * j + kLanes<T>, last * shuffle<last_entries<T>>(factor, factor));
    }
    sums.squares += sum(squares);
    sums.excess += sum(excess);
  }
  return sums;
}

void reflect(const Reflection& reflection) {
  using V = Vec<float>;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Reflection r = reflection;  // A copy cannot alias the arrays.
  V least;                          // that the real and the imaginary part may be
  for (int i = 0; i < kLanes<float>; i += 2) {
    least[i] = r.values == Values::kNonnegative ? 0 : -kInfinity;
    least[i + 1] = r.values == Values::kComplex ? -kInfinity : kInfinity;
  }
  const auto step = [&](Index at, V inside) FF_INLINE_LAMBDA {
    const V projected = load<float>(r.projected + at);
    const V pushed = load<float>(r.iterate + at) - r.feedback * projected;
    const V bound = inside > 0 ? least : broadcast(kInfinity);
    const V next = projected >= bound ? projected : pushed;
    store(r.iterate + at, next);
    store(r.projected + at, next);
  };
  for (Index j = 0; j < r.size; j += kLanes<float>) {
    const V inside = load<float>(r.support + j);
    step(2 * j, shuffle<first_entries>(inside, inside));
    step(2 * j + kLanes<float>, shuffle<last_entries<float>>(inside, inside));
  }
}

}  // namespace

void add_reflection_kernels(Kernels& table) {
  table.single.project_modulus = project_modulus<float>;
  table.twice.project_modulus = project_modulus<double>;
  table.reflect = reflect;
}

}  // namespace ff
