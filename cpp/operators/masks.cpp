#include "operators/masks.hpp"

#include <cmath>

#include "kernels/table.hpp"

namespace ff {
namespace {

// Masks stored as S, computed in T. Each task takes whole frames: multiply, propagate, loss,
// propagate back, multiply, in its cache. The team shares each step of a lone frame.
template <class S, class T>
class Masked final : public Operator {
 public:
  explicit Masked(const Masks& masks)
      : masks_(masks), windowed_(masks.optics, masks.shape), pixels_(masks.optics.pixels()) {
    rows = masks.count * pixels_;
    cols = volume(masks.shape);
    complex = true;
    precision = kRounding<T>;
    if (masks.optics.near_field()) unit_ = 1 / std::sqrt(pixels_);
    if (!masks.data) open_line_.assign(masks.shape[2], 1);
  }

  const Masks& masks() const { return masks_; }
  const Operator* coarse() const override { return rough_.get(); }

  // A mask is nearly an isometry on half of the real unknowns. The step is divided, pixel by pixel,
  // by the light of this step's masks plus that of an average one.
  std::optional<Subsets> subsets(Index, double) const override {
    const Index together =
        std::clamp<Index>(std::max<Index>(2, masks_.count / 3), 1, tasks_for(masks_.count));
    return Subsets{pixels_, together, 2.3 / pixels_};
  }

  void sweep(const Sweep& sweep) const override {
    for (Column& column : sweep.columns) sweep_column(sweep, column);
  }

  Vector column_energy(const double* weight, Random& random) const override {
    if (weight && masks_.optics.near_field()) return Operator::column_energy(weight, random);
    // A far-field row sees every pixel alike, so only the mean weight of each frame matters.
    Vector frame_weights = Vector::Ones(masks_.count);
    if (weight) frame_weights = Matrix::Map(weight, pixels_, masks_.count).colwise().mean();
    Vector energies;
    return mean_power(frame_weights, energies) * double(rows);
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
    if (!std::isfinite(mean)) {
      throw NotFinite("masks hold NaN or infinity; all entries must be finite");
    }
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
    if (is_lossless()) diagonal_gram = power_ * double(rows);
    if (sizeof(T) == 4 || !with_coarse) return;
    rough_ = std::make_unique<Masked<S, float>>(masks_);
    rough_->gain = gain;
    rough_->precision = 10 * kRounding<float>;
    rough_->mean_power_ = mean_power_;
    rough_->mask_weights_ = mask_weights_;
  }

 private:
  template <class, class>
  friend class Masked;

  struct Workspace {
    std::vector<Waves<T>> waves;  // of each task
    Buffer<T> totals, powers;
  };

  Index tasks_for(Index frames) const {
    return std::min(frames, task_count(frames * pixels_, 2048, 1));
  }
  Index stride() const { return round_up(length(), kPadding); }

  Patch<const S> window(Index frame) const {
    if (!masks_.data) return {reinterpret_cast<const S*>(open_line_.data()), 0, 0};
    return contiguous(static_cast<const S*>(masks_.data) + frame * length(), masks_.shape);
  }

  void sweep_column(const Sweep& sweep, Column& column) const {
    const bool partial = !sweep.groups.empty();
    const Index count = partial ? std::ssize(sweep.groups) : masks_.count;
    const Index tasks = tasks_for(count);
    Workspace& space = workspaces_.local();
    if (std::ssize(space.waves) < tasks) space.waves.resize(tasks);
    // The sums of all tasks for the first vector, then for the next.
    T* totals = column.out ? space.totals.at_least(sweep.rank * tasks * stride()) : nullptr;
    T* powers = column.out && partial ? space.powers.at_least(tasks * stride()) : nullptr;
    std::vector<Sums> sums(tasks);
    parallel_for(tasks, [&](Index task) {
      Waves<T>& waves = space.waves[task];
      windowed_.reserve(waves, sweep.rank);
      const Range own = part_of(count, task, tasks);
      for (Index i = own.begin; i < own.end; ++i) {
        const Index frame = partial ? sweep.groups[i] : i;
        for (Index m = 0; m < sweep.rank; ++m) expose(frame, column.x, m, waves);
        sums[task] += detect(frame, column.loss, sweep.rank, waves.far.data());
        for (Index m = 0; totals && m < sweep.rank; ++m) {
          collect(frame, m, waves,
                  {.sum = contiguous(totals + (m * tasks + task) * stride(), masks_.shape),
                   .fresh = i == own.begin,
                   .power = powers && m == 0 ? powers + task * stride() : nullptr,
                   .weight = mask_weights_[frame]});
        }
        checkpoint();
      }
    });
    column.sums = {};
    for (const Sums& part : sums) column.sums += part;
    for (Index m = 0; totals && m < sweep.rank; ++m) {
      parallel_ranges(length(), kVectorGrain, [&](Range range) {
        const auto from = [&](auto* array) { return array ? array + range.begin : nullptr; };
        kernels().in<T>().gather({from(totals + m * tasks * stride()), stride(), tasks},
                                 from(powers), from(mean_power_), from(sweep.free), column.step,
                                 from(column.out + m * length()), range.size());
      });
    }
  }

  // Sends vector m of x to the detector.
  void expose(Index frame, const double* x, Index m, Waves<T>& waves) const {
    T* far = windowed_.far(waves, m);
    if (!x) {
      std::fill_n(far, windowed_.wave_size(), T(0));
      return;
    }
    windowed_.illuminate(window(frame), gain * unit_, contiguous(x + m * length(), masks_.shape),
                         waves.near.data());
    windowed_.propagate(windowed_.transfer(frame), waves.near.data(), far);
  }

  // Rewrites the waves to their residuals. In centred frames each axis of the data is rolled by
  // half, which cuts a line in two.
  Sums detect(Index frame, const Loss& loss, Index rank, T* far) const {
    const Shape& sides = masks_.optics.detector;
    const auto rolled = [&](Index index, int axis) {
      return masks_.centered ? (index + sides[axis] / 2) % sides[axis] : index;
    };
    const Index width = sides[2];
    const Index roll = rolled(0, 2);
    return parallel_sum(sides[0] * sides[1], ceil_div(kVectorGrain / 4, width), [&](Range lines) {
      Sums sums;
      for (Index line = lines.begin; line < lines.end; ++line) {
        T* values = far + 2 * line * windowed_.fourier().pitch;
        const Index data_line = rolled(line / sides[1], 0) * sides[1] + rolled(line % sides[1], 1);
        const auto add = [&](Index from, Index to, Index size) {
          sums += kernels().in<T>().interleaved_loss(
              loss, {values + 2 * from, windowed_.wave_size(), 2 * rank,
                     frame * pixels_ + data_line * width + to, size});
        };
        add(0, roll, width - roll);
        if (roll > 0) add(width - roll, 0, roll);
      }
      return sums;
    });
  }

  void collect(Index frame, Index m, Waves<T>& waves, const Collector<T>& into) const {
    windowed_.propagate_back(windowed_.transfer(frame), windowed_.far(waves, m), waves.near.data());
    windowed_.collect(window(frame), gain * unit_, waves.near.data(), into);
  }

  // The weighted mean of |gain mask|^2 by real component; and each mask's own mean.
  Vector mean_power(const Vector& weights, Vector& energies) const {
    const double scale = gain * unit_;
    if (!masks_.data) {
      energies = Vector::Constant(masks_.count, square(scale));
      return Vector::Constant(length(), square(scale) * weights.mean());
    }
    constexpr Index kStrip = 1024;
    Vector power(length());
    const S* masks = static_cast<const S*>(masks_.data);
    energies = parallel_sum(ceil_div(length(), kStrip), 8, [&](Range strips) {
      Vector sums = Vector::Zero(masks_.count);
      Vector squares;
      for (Index strip = strips.begin; strip < strips.end; ++strip) {
        const Index first = kStrip * strip;
        const Index size = std::min(kStrip, length() - first);
        power.segment(first, size).setZero();
        for (Index mask = 0; mask < masks_.count; ++mask) {
          const auto entries = Eigen::VectorX<S>::Map(masks + mask * length() + first, size);
          squares = (scale * widened(entries)).cwiseAbs2();
          power.segment(first, size) += weights[mask] / masks_.count * squares;
          sums[mask] += squares.sum() / cols;
        }
      }
      return sums;
    });
    return share_between_parts(std::move(power));
  }

  double peak_magnitude() const {
    return Eigen::VectorX<S>::Map(static_cast<const S*>(masks_.data), masks_.count * length())
        .cwiseAbs()
        .maxCoeff();
  }

  // Evanescent waves, which pixels finer than the wavelength hold, do not reach the detector.
  bool is_lossless() const {
    const Optics& optics = masks_.optics;
    return std::all_of(optics.transfer, optics.transfer + optics.distances * pixels_,
                       [](Complex h) { return std::abs(std::norm(h) - 1) < 1e-12; });
  }

  Masks masks_;
  Windowed<T> windowed_;
  Index pixels_;     // of the detector
  double unit_ = 1;  // makes the near field unitary; the far field is NumPy's unscaled transform
  std::vector<std::complex<S>> open_line_;
  Vector power_;                                      // of an average mask, by real component
  Vector mask_weights_ = Vector::Ones(masks_.count);  // that balance the masks
  const double* mean_power_ = nullptr;
  std::unique_ptr<Masked<S, float>> rough_;
  PerWorker<Workspace> workspaces_;
};

template <class T>
std::unique_ptr<Operator> prepare(const Masks& masks, Preparation preparation) {
  auto op = std::make_unique<Masked<T, T>>(masks);
  if (preparation != Preparation::kNone) op->survey(preparation == Preparation::kCompact);
  return op;
}

}  // namespace

const Masks* masks_of(const Operator& op) {
  if (const auto* single = dynamic_cast<const Masked<float, float>*>(&op)) return &single->masks();
  if (const auto* twice = dynamic_cast<const Masked<double, double>*>(&op)) return &twice->masks();
  return nullptr;
}

std::unique_ptr<Operator> make_masks(const Masks& masks, Preparation preparation) {
  return masks.storage == kFloat32 ? prepare<float>(masks, preparation)
                                   : prepare<double>(masks, preparation);
}

}  // namespace ff
