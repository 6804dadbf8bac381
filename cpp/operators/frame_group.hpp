// One thread's share of a pass over a scan: neighbouring frames, with a copy in precision T of the
// part of the scene that they see.
#pragma once

#include "operators/scan.hpp"
#include "operators/shift.hpp"

namespace ff::imaging {

template <class T>
using StridedImage = Eigen::Map<ImageOf<T>, 0, Eigen::OuterStride<>>;

template <class T>
StridedImage<std::complex<T>> as_image(T* data, Index rows, Index cols, Index pitch) {
  return {reinterpret_cast<std::complex<T>*>(data), rows, cols, Eigen::OuterStride<>(pitch)};
}

RawFrame raw_frame(const Detector& detector, const Frames& frames, Index frame);

template <class T>
class FrameGroup {
 public:
  explicit FrameGroup(const Windowed<T>& windowed);

  // The arguments must outlive the calls that follow.
  void open(const Scene& scene, const Detector& detector, const Pass& pass, FrameList frames);
  // Fills in the tally's entries for these frames, and keeps the sums that they share.
  void sweep(const Frames& data, Index first, Tally& tally);
  void add_to(Scene& sums);
  void predict(float* intensities);

 private:
  // Arrays that hold a wave for each mode.
  T* of_mode(Buffer<T>& waves, Index m) const { return waves.data() + m * windowed_.wave_size(); }
  StridedImage<std::complex<T>> mode_image(Buffer<T>& waves, Index m) const;
  StridedImage<T> detector_image(Buffer<T>& image) const;
  // Arrays that cover the group's box.
  Patch<T> patch(Buffer<T>& image, Index frame) const;
  StridedImage<std::complex<T>> box_image(Buffer<T>& image) const;

  void order_for_steps();
  void expose(Index frame);
  Detected detect(T* prediction);
  void differentiate(Index frame, Tally& tally);
  void set_step_windows();
  void step(Index frame);
  void finish();

  const Windowed<T>& windowed_;
  const Scene* scene_ = nullptr;
  const Detector* detector_ = nullptr;
  const Pass* pass_ = nullptr;
  FrameList frames_;
  Box box_;
  Index box_pitch_ = 0;
  double unit_ = 1;       // makes the propagation unitary
  bool shifted_ = false;  // whether fractions of a pixel count in this pass

  Buffer<T> object_, object_sum_;
  Buffer<T> probe_, probe_sum_;  // the probe is that of the current frame, if shifted
  Buffer<T> probe_spectra_, exit_spectra_, step_windows_;
  Buffer<T> transfer_;  // of the current frame
  Buffer<T> intensity_, haze_, haze_sum_;
  Waves<T> waves_;
  Shift<T> shift_, no_shift_;
};

}  // namespace ff::imaging
