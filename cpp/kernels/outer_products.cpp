// Sums of outer products at listed entries, and their derivatives.
#include "kernels/simd.hpp"
#include "kernels/table.hpp"

namespace ff {
namespace {

using namespace simd;
using V = Vec<double>;
constexpr int kWidth = kLanes<double>;

// One entry. `Axes` is their number where that is known when compiling, and else 0.
template <int Axes>
class Entry {
 public:
  FF_INLINE Entry(const OuterProducts& p, Index entry) : axes_(p.axes), factors_(p.factors) {
    for (Index a = 0; a < axes(); ++a) starts_[a] = p.slices[entry * axes() + a] * p.width;
  }

  FF_INLINE Index axes() const { return Axes ? Axes : axes_; }

  // Of the factors from component `k` on, over all axes but one.
  FF_INLINE V product_without(Index skipped, Index k) const {
    V product = broadcast(1.0);
    for (Index a = 0; a < axes(); ++a) {
      if (a != skipped) product *= load<double>(factors_ + starts_[a] + k);
    }
    return product;
  }

  // The derivative of the product over all axes, by the product rule.
  FF_INLINE V derivative(const double* direction, Index k) const {
    V product = load<double>(factors_ + starts_[0] + k);
    V slope = load<double>(direction + starts_[0] + k);
    for (Index a = 1; a < axes(); ++a) {
      const V factor = load<double>(factors_ + starts_[a] + k);
      slope = slope * factor + product * load<double>(direction + starts_[a] + k);
      product *= factor;
    }
    return slope;
  }

  FF_INLINE void add_adjoint(double weight, Index k, double* out) const {
    V before[Axes ? Axes : kMaxAxes];
    before[0] = broadcast(weight);
    for (Index a = 1; a < axes(); ++a) {
      before[a] = before[a - 1] * load<double>(factors_ + starts_[a - 1] + k);
    }
    V after = broadcast(1.0);
    for (Index a = axes() - 1; a >= 0; --a) {
      double* target = out + starts_[a] + k;
      const V total = load<double>(target) + before[a] * after;
      after *= load<double>(factors_ + starts_[a] + k);
      store(target, total);
    }
  }

 private:
  Index axes_;
  const double* factors_;
  Index starts_[Axes ? Axes : kMaxAxes];
};

// Calls body(number, entry) for each.
template <class Body>
FF_INLINE void for_each_entry(const OuterProducts p, const Body& body) {
  if (p.axes == 3) {
    for (Index e = 0; e < p.count; ++e) body(e, Entry<3>(p, e));
  } else if (p.axes == 4) {
    for (Index e = 0; e < p.count; ++e) body(e, Entry<4>(p, e));
  } else {
    for (Index e = 0; e < p.count; ++e) body(e, Entry<0>(p, e));
  }
}

void values(const OuterProducts& p, double* out) {
  for_each_entry(p, [=, width = p.width](Index e, const auto& entry) FF_INLINE_LAMBDA {
    V total{};
    for (Index k = 0; k < width; k += kWidth) total += entry.product_without(-1, k);
    out[e] = sum(total);
  });
}

void features(const OuterProducts& p, Index skipped, Index stride, double* out) {
  for_each_entry(p, [=, width = p.width](Index e, const auto& entry) FF_INLINE_LAMBDA {
    double* own = out + e * stride;
    for (Index k = 0; k < width; k += kWidth) store(own + k, entry.product_without(skipped, k));
    for (Index k = width; k < stride; k += kWidth) store(own + k, V{});
  });
}

void adjoint(const OuterProducts& p, const double* weights, double* out) {
  for_each_entry(p, [=, width = p.width](Index e, const auto& entry) FF_INLINE_LAMBDA {
    for (Index k = 0; k < width; k += kWidth) entry.add_adjoint(weights[e], k, out);
  });
}

void normal(const OuterProducts& p, const double* direction, double* out) {
  for_each_entry(p, [=, width = p.width](Index, const auto& entry) FF_INLINE_LAMBDA {
    V total{};
    for (Index k = 0; k < width; k += kWidth) total += entry.derivative(direction, k);
    const double change = sum(total);
    for (Index k = 0; k < width; k += kWidth) entry.add_adjoint(change, k, out);
  });
}

}  // namespace

void add_outer_product_kernels(Kernels& table) {
  table.outer_values = values;
  table.outer_features = features;
  table.outer_adjoint = adjoint;
  table.outer_normal = normal;
}

}  // namespace ff
