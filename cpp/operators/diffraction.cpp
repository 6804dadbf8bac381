#include "operators/diffraction.hpp"

#include <cmath>
#include <stdexcept>

#include "kernels/table.hpp"

namespace ff {
namespace {

// Each task takes whole masks: multiply, transform, loss, transform back, multiply, in its cache.
template <class T>
class Diffraction final : public Operator {
 public:
  explicit Diffraction(const Masks& masks)
      : masks_(masks), fourier_(sizeof(T) == 4 ? masks.single : masks.twice) {
    pixels_ = masks.detector[0] * masks.detector[1] * masks.detector[2];
    rows = masks.count * pixels_;
    cols = masks.shape[0] * masks.shape[1] * masks.shape[2];
    complex = true;
    precision = kRounding<T>;
  }

  const Operator* coarse() const override { return rough_.get(); }

  // A mask is nearly an isometry on half of the real unknowns. The step is divided, pixel by pixel,
  // by the light of this step's masks plus that of an average one.
  std::optional<Subsets> subsets(Index, double) const override {
    const Index together =
        std::clamp<Index>(std::max<Index>(2, masks_.count / 3), 1, tasks_for(masks_.count));
    return Subsets{pixels_, together, 2.3 / pixels_};
  }

  void sweep(const Sweep& sweep) const override {
    const bool partial = !sweep.groups.empty();
    const Index count = partial ? std::ssize(sweep.groups) : masks_.count, tasks = tasks_for(count);
    const Index stride = round_up(length(), kPadding);
    Workspace& space = workspaces_.local();
    if (std::ssize(space.fields) < 2 * tasks) space.fields.resize(2 * tasks);
    for (Column& column : sweep.columns) {
      T* totals = column.out ? space.totals.at_least(tasks * stride) : nullptr;
      T* powers = column.out && partial ? space.powers.at_least(tasks * stride) : nullptr;
      std::vector<Sums> sums(tasks);
      parallel_for(tasks, [&](Index task) {
        T* near = space.fields[2 * task].at_least(field_size());
        T* far = space.fields[2 * task + 1].at_least(field_size());
        const Range own = part_of(count, task, tasks);
        for (Index i = own.begin; i < own.end; ++i) {
          const Index mask = partial ? sweep.groups[i] : i;
          propagate(mask, column.x, near, far);
          sums[task] += detect(mask, column.loss, far);
          if (totals) {
            propagate_back(mask, far, near, i == own.begin, totals + task * stride,
                           powers ? powers + task * stride : nullptr);
          }
          checkpoint();
        }
      });
      column.sums = {};
      for (const Sums& part : sums) column.sums += part;
      if (!totals) continue;
      parallel_ranges(length(), kVectorGrain, [&](Range range) {
        const auto from = [&](auto* array) { return array ? array + range.begin : nullptr; };
        kernels().in<T>().gather({from(totals), stride, tasks}, from(powers), from(mean_power_),
                                 from(sweep.free), column.step, from(column.out), range.size());
      });
    }
  }

  Vector column_energy(const double* weight, Random& random) const override {
    Vector energies;
    return weight ? Operator::column_energy(weight, random)
                  : mean_power(Vector::Ones(masks_.count), energies) * double(rows);
  }

  void survey(bool with_coarse) {
    Vector energies;  // of each mask, a pixel
    power_ = mean_power(mask_weights_, energies);
    if (!(energies.mean() > 1e-200 && energies.mean() < 1e200)) {
      const double peak = peak_magnitude();
      gain = peak > 0 ? 1 / peak : 1;
      power_ = mean_power(mask_weights_, energies);
    }
    const double mean = energies.mean();
    if (!std::isfinite(mean))
      throw NotFinite("masks hold NaN or infinity; all entries must be finite");
    if (mean > 0) {
      gain /= std::sqrt(mean);
      power_ /= mean;
      energies /= mean;
    }
    if (mean > 0 && (energies.array() - 1).square().mean() > square(kUnevenSpread)) {
      row_energy = Buffer<double>(rows);
      Matrix::Map(row_energy.data(), pixels_, masks_.count).rowwise() = cols * energies.transpose();
      mask_weights_ = (energies.array() > 1e-60).select(energies.cwiseInverse(), 0);
      power_ = mean_power(mask_weights_, energies);
    }
    mean_power_ = power_.data();
    diagonal_gram = power_ * double(rows);
    if (sizeof(T) == 4 || !with_coarse) return;
    rough_ = std::make_unique<Diffraction<float>>(masks_);
    rough_->gain = gain;
    rough_->precision = 10 * kRounding<float>;
    rough_->mean_power_ = mean_power_;
    rough_->mask_weights_ = mask_weights_;
  }

 private:
  template <class>
  friend class Diffraction;

  struct Workspace {
    std::vector<Buffer<T>> fields;
    Buffer<T> totals, powers;
  };

  Index tasks_for(Index masks) const {
    return std::min(masks, task_count(masks * pixels_, 2048, 1));
  }
  Index field_size() const { return 2 * masks_.detector[0] * masks_.detector[1] * fourier_.pitch; }

  // Calls body(mask line, its start in a signal, its start in a field), in real numbers.
  template <class Body>
  void for_each_line(Index mask, const Body& body) const {
    const auto [planes, lines, width] = masks_.shape;
    const Index bytes = bytes_of(masks_.storage);
    for (Index plane = 0; plane < planes; ++plane) {
      for (Index line = 0; line < lines; ++line) {
        const Index start = 2 * (plane * lines + line) * width;
        body(masks_.data + (mask * length() + start) * bytes, start,
             2 * (plane * masks_.detector[1] + line) * fourier_.pitch);
      }
    }
  }

  void propagate(Index mask, const double* x, T* near, T* far) const {
    if (!x) return void(std::fill_n(far, field_size(), T(0)));
    if (pixels_ > cols) std::fill_n(near, field_size(), T(0));
    for_each_line(mask, [&](const char* line, Index in_signal, Index in_field) {
      kernels().in<T>().modulate[masks_.storage](line, gain, x + in_signal, near + in_field,
                                                 masks_.shape[2]);
    });
    fourier_.forward(near, far);
  }

  Sums detect(Index mask, const Loss& loss, T* far) const {
    const Index width = masks_.detector[2];
    Sums sums;
    for (Index line = 0; line < pixels_ / width; ++line) {
      sums += kernels().in<T>().interleaved_loss(
          loss, {far + 2 * line * fourier_.pitch, 1, 2, mask * pixels_ + line * width, width});
    }
    return sums;
  }

  void propagate_back(Index mask, T* far, T* near, bool fresh, T* total, T* power) const {
    fourier_.backward(far, near);
    for_each_line(mask, [&](const char* line, Index in_signal, Index in_field) {
      kernels().in<T>().demodulate[masks_.storage](
          line, gain, near + in_field, fresh, total + in_signal,
          power ? power + in_signal : nullptr, mask_weights_[mask], masks_.shape[2]);
    });
  }

  // The weighted mean of |gain mask|^2 by real component; and each mask's own mean.
  Vector mean_power(const Vector& weights, Vector& energies) const {
    Vector power(length());
    const T* masks = reinterpret_cast<const T*>(masks_.data);
    energies = parallel_sum(ceil_div(cols, 512), 8, [&](Range strips) {
      Vector sums = Vector::Zero(masks_.count), squares;
      for (Index strip = strips.begin; strip < strips.end; ++strip) {
        const Index first = 1024 * strip, size = std::min<Index>(1024, length() - first);
        power.segment(first, size).setZero();
        for (Index mask = 0; mask < masks_.count; ++mask) {
          squares = (gain * widened(Eigen::VectorX<T>::Map(masks + mask * length() + first, size)))
                        .cwiseAbs2();
          power.segment(first, size) += weights[mask] / masks_.count * squares;
          sums[mask] += squares.sum() / cols;
        }
      }
      return sums;
    });
    return share_between_parts(std::move(power));
  }

  double peak_magnitude() const {
    return Eigen::VectorX<T>::Map(reinterpret_cast<const T*>(masks_.data), masks_.count * length())
        .cwiseAbs()
        .maxCoeff();
  }

  Masks masks_;
  Fourier fourier_;
  Index pixels_;                                      // of the detector
  Vector power_;                                      // of an average mask, by real component
  Vector mask_weights_ = Vector::Ones(masks_.count);  // that balance the masks
  const double* mean_power_ = nullptr;
  std::unique_ptr<Diffraction<float>> rough_;
  PerWorker<Workspace> workspaces_;
};

template <class T>
std::unique_ptr<Operator> prepare(const Masks& masks, Preparation preparation) {
  auto op = std::make_unique<Diffraction<T>>(masks);
  if (preparation != Preparation::kNone) op->survey(preparation == Preparation::kCompact);
  return op;
}

}  // namespace

std::unique_ptr<Operator> make_diffraction(const Masks& masks, Preparation preparation) {
  return masks.storage == kFloat32 ? prepare<float>(masks, preparation)
                                   : prepare<double>(masks, preparation);
}

}  // namespace ff
