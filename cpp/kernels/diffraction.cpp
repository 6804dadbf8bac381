// The pointwise steps on either side of a window's Fourier transforms.
#include <algorithm>
#include <vector>

#include "kernels/complex.hpp"
#include "kernels/table.hpp"

namespace ff {
namespace {

using namespace simd;

// The wider of the two types sets how many lanes a step covers.
template <class S, class T>
using Wider = std::conditional_t<(sizeof(S) > sizeof(T)), S, T>;

template <class S, class X, class T>
void modulate(Bundle<const void> mask, double gain, Bundle<const void> x, Bundle<T> field,
              Index size) {
  using W = Wider<S, X>;
  for (Index line = 0; line < field.count; ++line) {
    const S* m = static_cast<const S*>(mask.data) + line * mask.stride;
    const X* in = static_cast<const X*>(x.data) + line * x.stride;
    T* out = field.data + line * field.stride;
    for_each_vector<W>(2 * size, [&](Index j, auto lanes) FF_INLINE_LAMBDA {
      store(out + j, times<1>(W(gain) * load<W>(m + j, lanes), load<W>(in + j, lanes)), lanes);
    });
  }
}

template <class S, class T>
void demodulate(Bundle<const void> mask, double gain, Bundle<const T> field, bool fresh,
                Bundle<T> sum, T* power, double weight, Index size) {
  using W = Wider<S, T>;
  for (Index line = 0; line < field.count; ++line) {
    const S* m = static_cast<const S*>(mask.data) + line * mask.stride;
    const T* in = field.data + line * field.stride;
    const Index start = line * sum.stride;
    for_each_vector<W>(2 * size, [&](Index j, auto lanes) FF_INLINE_LAMBDA {
      const auto add = [&](T* target, Vec<W> term) FF_INLINE_LAMBDA {
        store(target + j, fresh ? term : term + load<W>(target + j, lanes), lanes);
      };
      const Vec<W> a = W(gain) * load<W>(m + j, lanes);
      const Vec<W> squares = a * a;
      add(sum.data + start, times<-1>(a, load<W>(in + j, lanes)));
      if (power) add(power + start, W(weight) * (squares + shuffle<other_part>(squares, squares)));
    });
  }
}

template <class T>
Sums interleaved_loss(const Loss& loss, const Block<T>& block) {
  constexpr Index kStrip = 256;
  alignas(64) T one_wave[2 * kStrip];
  std::vector<T> many_waves(block.width > 2 ? block.width * kStrip : 0);
  T* planar = many_waves.empty() ? one_wave : many_waves.data();
  Sums sums;
  for (Index start = 0; start < block.rows; start += kStrip) {
    const Index rows = std::min(kStrip, block.rows - start);
    for (Index wave = 0; wave < block.width / 2; ++wave) {
      const T* __restrict values = block.values + wave * block.stride + 2 * start;
      T* __restrict parts = planar + 2 * wave * kStrip;
      for (Index i = 0; i < rows; ++i) {
        parts[i] = values[2 * i];
        parts[kStrip + i] = values[2 * i + 1];
      }
    }
    sums += kernels().in<T>().loss(
        loss, {planar, kStrip, block.width, block.first_row + start, rows, block.scale});
    for (Index wave = 0; wave < block.width / 2; ++wave) {
      T* __restrict values = block.values + wave * block.stride + 2 * start;
      const T* __restrict parts = planar + 2 * wave * kStrip;
      for (Index i = 0; i < rows; ++i) {
        values[2 * i] = parts[i];
        values[2 * i + 1] = parts[kStrip + i];
      }
    }
  }
  return sums;
}

template <class T>
void gather(Bundle<const T> sums, const T* powers, const double* damping, const double* scale,
            double step, double* out, Index size) {
  for_each_vector<double>(size, [&](Index j, auto lanes) FF_INLINE_LAMBDA {
    const auto total = [&](const T* parts) FF_INLINE_LAMBDA {
      Vec<double> result{};
      for (Index k = 0; k < sums.count; ++k)
        result += load<double>(parts + k * sums.stride + j, lanes);
      return result;
    };
    Vec<double> change = step * total(sums.data);
    if (scale) change *= load<double>(scale + j, lanes);
    if (powers) {
      const Vec<double> divisor = total(powers) + load<double>(damping + j, lanes);
      change = divisor > 0 ? change / divisor : Vec<double>{};
    }
    store(out + j, load<double>(out + j, lanes) + change, lanes);
  });
}

template <class S, class T>
void add(PrecisionKernels<T>& table, Storage storage) {
  table.modulate[storage][kFloat32] = modulate<S, float, T>;
  table.modulate[storage][kFloat64] = modulate<S, double, T>;
  table.demodulate[storage] = demodulate<S, T>;
  table.interleaved_loss = interleaved_loss<T>;
  table.gather = gather<T>;
}

}  // namespace

void add_diffraction_kernels(Kernels& table) {
  add<float>(table.single, kFloat32);
  add<double>(table.single, kFloat64);
  add<double>(table.twice, kFloat64);
}

}  // namespace ff
