#include "operators/frame_group.hpp"

#include "kernels/table.hpp"

namespace ff::imaging {
namespace {

// A Kaczmarz step on the object is divided by the probe's power, mixed with this share of its peak
// so that dim pixels move little. The divisor is renewed after so many frames.
constexpr double kStepDamping = 0.1;
constexpr Index kFramesPerDivisor = 16;

template <class T>
void fill(Buffer<T>& buffer, Index size, double value) {
  std::fill_n(buffer.at_least(size), size, T(value));
}

// Calls body(from, to) for each real number of two complex images. Such plain loops convert between
// precisions in vectors, where Eigen's casts of complex numbers go one by one.
template <class From, class To, class Body>
void for_each_part(const From& from, To& to, const Body& body) {
  parallel_ranges(from.rows(), ceil_div(kVectorGrain, from.cols()), [&](Range rows) {
    for (Index i = rows.begin; i < rows.end; ++i) {
      const auto* source = reinterpret_cast<const typename From::RealScalar*>(from.row(i).data());
      auto* target = reinterpret_cast<typename To::RealScalar*>(to.row(i).data());
      for (Index j = 0; j < 2 * from.cols(); ++j) body(source[j], target[j]);
    }
  });
}

template <class From, class To>
void narrow(const From& from, To to) {
  for_each_part(from, to, [](double value, auto& target) { target = value; });
}

template <class From, class To>
void add_widened(const From& from, To to) {
  for_each_part(from, to, [](double value, double& target) { target += value; });
}

}  // namespace

RawFrame raw_frame(const Detector& detector, const Frames& frames, Index frame) {
  return {.values = frames.values[frame],
          .observed = frames.observed.empty() ? detector.valid.data() : frames.observed[frame],
          .valid = detector.valid.data(),
          .rows = detector.valid.rows(),
          .cols = detector.valid.cols(),
          .scale = detector.scale};
}

template <class T>
FrameGroup<T>::FrameGroup(const Windowed<T>& windowed)
    : windowed_(windowed),
      transfer_(windowed.wave_size(), 0),
      intensity_(windowed.wave_size() / 2, T(kGap)),
      haze_(windowed.wave_size() / 2, 0) {}

template <class T>
StridedImage<std::complex<T>> FrameGroup<T>::mode_image(Buffer<T>& waves, Index m) const {
  return as_image(of_mode(waves, m), scene_->rows(), scene_->cols(), windowed_.fourier().pitch);
}

template <class T>
StridedImage<T> FrameGroup<T>::detector_image(Buffer<T>& image) const {
  return {image.data(), scene_->rows(), scene_->cols(),
          Eigen::OuterStride<>(windowed_.fourier().pitch)};
}

template <class T>
Patch<T> FrameGroup<T>::patch(Buffer<T>& image, Index frame) const {
  const Point at = scene_->corners.row(frame) - box_.corner;
  return {image.data() + 2 * (at[0] * box_pitch_ + at[1]), 2 * box_pitch_};
}

template <class T>
StridedImage<std::complex<T>> FrameGroup<T>::box_image(Buffer<T>& image) const {
  return as_image(image.data(), box_.sides[0], box_.sides[1], box_pitch_);
}

template <class T>
void FrameGroup<T>::open(const Scene& scene, const Detector& detector, const Pass& pass,
                         FrameList frames) {
  scene_ = &scene;
  detector_ = &detector;
  pass_ = &pass;
  frames_ = std::move(frames);
  box_ = scene.box_around(frames_);
  box_pitch_ = 8 * (ceil_div(box_.sides[1], 8) | 1);  // lines that do not evict each other
  unit_ = 1 / std::sqrt(scene.haze.size());
  const bool stepping = pass.stepping != Stepping::kNone;
  shifted_ = !stepping && (pass.wanted.positions || (scene.offsets != 0).any());

  const Index box_size = 2 * box_.sides[0] * box_pitch_;
  object_.at_least(box_size);
  narrow(crop(scene.object, scene.origin, box_), box_image(object_));
  if (pass.wanted.object) fill(object_sum_, box_size, 0);
  const Index probe_size = scene.modes() * windowed_.wave_size();
  windowed_.reserve(waves_, scene.modes());
  fill(probe_, probe_size, 0);
  for (Index m = 0; m < scene.modes(); ++m) narrow(scene.mode(m), mode_image(probe_, m));
  if (pass.wanted.probe) fill(probe_sum_, probe_size, 0);
  detector_image(haze_) = scene.haze.cast<T>();
  if (pass.wanted.haze) fill(haze_sum_, haze_.size(), 0);

  if (stepping) {
    fill(step_windows_, probe_size, 0);
    order_for_steps();
  }
  if (!shifted_) return;
  for (Shift<T>* shift : {&shift_, &no_shift_}) {
    shift->set_shape({scene.rows(), scene.cols()}, windowed_.fourier().pitch, detector.center);
  }
  no_shift_.set_distance(0, 0);
  fill(probe_spectra_, probe_size, 0);
  if (windowed_.transfer(0)) fill(exit_spectra_, probe_size, 0);
  for (Index m = 0; m < scene.modes(); ++m) {
    mode_image(probe_, m) *= T(square(unit_));
    windowed_.fourier().forward(of_mode(probe_, m), of_mode(probe_spectra_, m));
  }
}

template <class T>
void FrameGroup<T>::order_for_steps() {
  if (pass_->stepping == Stepping::kShuffled) {
    Random(pass_->seed + frames_[0]).shuffle(frames_);
    return;
  }
  const auto radius = [&](Index k) { return scene_->corners.row(k).square().sum(); };
  std::stable_sort(frames_.begin(), frames_.end(),
                   [&](Index a, Index b) { return radius(a) < radius(b); });
}

template <class T>
void FrameGroup<T>::sweep(const Frames& data, Index first, Tally& tally) {
  const auto load = kernels().in<T>().scan.load[int(data.type)];
  Index done = 0;
  for (const Index frame : frames_) {
    checkpoint();
    const Light light = load(raw_frame(*detector_, data, frame - first), intensity_.data(),
                             windowed_.fourier().pitch);
    if (light.total <= pass_->least_light) continue;
    expose(frame);
    const Detected found = detect(nullptr);
    tally.frames.loss[frame] = found.loss;
    tally.frames.misfit[frame] = found.misfit;
    tally.frames.light[frame] = light.total;
    tally.frames.pixels[frame] = light.pixels;
    tally.sums.gain[frame] = found.log_slope;
    if (pass_->stepping == Stepping::kNone) {
      differentiate(frame, tally);
    } else {
      if (done++ % kFramesPerDivisor == 0) set_step_windows();
      step(frame);
    }
  }
  finish();
}

template <class T>
void FrameGroup<T>::predict(float* intensities) {
  Buffer<T> prediction(intensity_.size());
  const Index rows = scene_->rows();
  const Index cols = scene_->cols();
  for (const Index frame : frames_) {
    checkpoint();
    expose(frame);
    detect(prediction.data());
    ImageOf<float>::Map(intensities + frame * rows * cols, rows, cols) =
        detector_image(prediction).template cast<float>();
  }
}

// Sends each mode through the object to the detector. In the near field the detector is fixed to
// the probe, so a shift of the probe is undone on the way there.
template <class T>
void FrameGroup<T>::expose(Index frame) {
  const auto apply_ramp = kernels().in<T>().scan.apply_ramp;
  const T* transfer = windowed_.transfer(0);
  const auto offset = scene_->offsets.row(frame);
  if (shifted_ && transfer) {
    shift_.set_distance(-offset[0], -offset[1]);
    apply_ramp(shift_.ramp(), transfer, transfer_.data());
    transfer = transfer_.data();
  }
  if (shifted_) shift_.set_distance(offset[0], offset[1]);
  T* near = waves_.near.data();
  for (Index m = 0; m < scene_->modes(); ++m) {
    if (shifted_) {
      apply_ramp(shift_.ramp(), of_mode(probe_spectra_, m), near);
      windowed_.fourier().backward(near, of_mode(probe_, m));
    }
    windowed_.template illuminate<T, T>(windowed_.as_patch(of_mode(probe_, m)),
                                        unit_ * scene_->gain[frame], patch(object_, frame), near);
    windowed_.propagate(transfer, near, windowed_.far(waves_, m),
                        shifted_ && transfer ? of_mode(exit_spectra_, m) : nullptr);
  }
}

template <class T>
Detected FrameGroup<T>::detect(T* prediction) {
  return kernels().in<T>().scan.detect(
      {.waves = waves_.far.data(),
       .modes = scene_->modes(),
       .size = intensity_.size(),
       .intensity = intensity_.data(),
       .haze = haze_.data(),
       .limit = pass_->limit,
       .haze_gradient = pass_->wanted.haze ? haze_sum_.data() : nullptr,
       .prediction = prediction});
}

// The adjoint of `expose`. The gradient in a shifted probe is gathered as a spectrum, whose first
// moments against the probe's own spectrum are the gradient in the position.
template <class T>
void FrameGroup<T>::differentiate(Index frame, Tally& tally) {
  const Wanted& wanted = pass_->wanted;
  if (!wanted.object && !wanted.probe && !wanted.positions) return;
  const auto undo_ramp = kernels().in<T>().scan.undo_ramp;
  const auto add_slope = [&](double sign, const Moments& moments) {
    tally.sums.offsets(frame, 0) += sign * moments.down;
    tally.sums.offsets(frame, 1) += sign * moments.across;
  };
  const double gain = unit_ * scene_->gain[frame];
  T* near = waves_.near.data();
  for (Index m = 0; m < scene_->modes(); ++m) {
    T* far = windowed_.far(waves_, m);
    if (const T* transfer = windowed_.transfer(0)) {
      windowed_.filter_back(shifted_ ? transfer_.data() : transfer, far, near);
      if (wanted.positions) {
        add_slope(-1, undo_ramp(no_shift_.ramp(), far, of_mode(exit_spectra_, m), nullptr));
      }
    }
    windowed_.fourier().backward(far, near);
    if (wanted.object) {
      windowed_.template collect<T>(windowed_.as_patch(of_mode(probe_, m)), gain, near,
                                    {patch(object_sum_, frame)});
    }
    if (!wanted.probe && !wanted.positions) continue;
    T* sum = wanted.probe ? of_mode(probe_sum_, m) : nullptr;
    windowed_.template collect<T>(patch(object_, frame), gain, near,
                                  {windowed_.as_patch(shifted_ ? far : sum), shifted_});
    if (!shifted_) continue;
    windowed_.fourier().forward(far, near);
    add_slope(1, undo_ramp(shift_.ramp(), near, of_mode(probe_spectra_, m), sum));
  }
}

template <class T>
void FrameGroup<T>::set_step_windows() {
  ImageOf<T> power = mode_image(probe_, 0).abs2();
  for (Index m = 1; m < scene_->modes(); ++m) power += mode_image(probe_, m).abs2();
  const T floor = T(kStepDamping) * power.maxCoeff() + std::numeric_limits<T>::min();
  power = (T(1 - kStepDamping) * power + floor).inverse();
  for (Index m = 0; m < scene_->modes(); ++m) {
    mode_image(step_windows_, m) = mode_image(probe_, m) * power;
  }
}

// Moves the object and the probe toward the exit wave that this frame asks for.
template <class T>
void FrameGroup<T>::step(Index frame) {
  const double gain = -unit_ / scene_->gain[frame];
  const Patch<T> seen = patch(object_, frame);
  const double peak = kernels().in<T>().scan.peak_power(seen.data, seen.line_stride, scene_->rows(),
                                                        scene_->cols());
  T* near = waves_.near.data();
  for (Index m = 0; m < scene_->modes(); ++m) {
    windowed_.propagate_back(windowed_.transfer(0), windowed_.far(waves_, m), near);
    if (pass_->wanted.probe && peak > 0) {
      windowed_.template collect<T>(seen, gain / peak, near,
                                    {windowed_.as_patch(of_mode(probe_, m))});
    }
    windowed_.template collect<T>(windowed_.as_patch(of_mode(step_windows_, m)), gain, near,
                                  {seen});
  }
}

// Brings the shared sums into the form that `Tally` describes.
template <class T>
void FrameGroup<T>::finish() {
  const bool stepping = pass_->stepping != Stepping::kNone;
  if (stepping) {
    narrow(crop(scene_->object, scene_->origin, box_), box_image(object_sum_));
    box_image(object_sum_) = (box_image(object_) - box_image(object_sum_)) *
                             scene_->illumination(frames_, box_).template cast<T>();
  }
  for (Index m = 0; pass_->wanted.probe && m < scene_->modes(); ++m) {
    auto sum = mode_image(probe_sum_, m);
    if (stepping) {
      narrow(scene_->mode(m), sum);
      sum = (mode_image(probe_, m) - sum) * T(frames_.size());
    } else if (shifted_) {
      windowed_.fourier().backward(of_mode(probe_sum_, m), waves_.near.data());
      sum = mode_image(waves_.near, 0) * T(square(unit_));
    }
  }
}

template <class T>
void FrameGroup<T>::add_to(Scene& sums) {
  if (pass_->wanted.object)
    add_widened(box_image(object_sum_), crop(sums.object, sums.origin, box_));
  for (Index m = 0; pass_->wanted.probe && m < scene_->modes(); ++m) {
    add_widened(mode_image(probe_sum_, m),
                sums.probe.middleRows(m * scene_->rows(), scene_->rows()));
  }
  if (pass_->wanted.haze) sums.haze += detector_image(haze_sum_).template cast<double>();
}

template class FrameGroup<float>;
template class FrameGroup<double>;

}  // namespace ff::imaging
