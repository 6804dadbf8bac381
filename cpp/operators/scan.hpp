// The windowed operator with shared windows that move. One pass over the frames gives the loss and
// its gradients in the object, the probe's modes, the positions, the gains and the background.
#pragma once

#include <memory>

#include "kernels/scan.hpp"
#include "operators/operator.hpp"
#include "operators/scene.hpp"
#include "operators/windowed.hpp"

namespace ff::imaging {

// Frames in memory, each in the type that it was recorded in.
struct Frames {
  Pixel type;
  std::vector<const void*> values;
  std::vector<const std::uint8_t*> observed;  // empty if all pixels are
  std::shared_ptr<const void> owner;
};

struct Detector {
  ImageOf<std::uint8_t> valid;   // 0 for a pixel that is set aside in every frame
  double scale = 1;              // brings the intensities to a mean of about 1
  Point center = Point::Zero();  // where zero frequency lies in a far-field frame
};

// Parts of a scene that a pass differentiates in, or moves.
struct Wanted {
  bool object = false, probe = false, positions = false, haze = false;
};

enum class Stepping {
  kNone,      // gradients
  kShuffled,  // a block Kaczmarz step for each frame, at whole pixels and in random order
  kOutward,   // the same, from position 0 outward
};

struct Pass {
  Wanted wanted = {};
  Stepping stepping = Stepping::kNone;
  std::uint64_t seed = 0;
  bool precise = false;    // compute in double precision
  double limit = 1e30;     // of Huber's loss, in amplitude
  double least_light = 0;  // a frame with no more than this is passed over
};

// Sums over the pixels of each frame. All are 0 for one that was passed over.
struct FrameSums {
  Eigen::ArrayXd loss, misfit, light, pixels;
};

// What a pass adds up.
struct Tally {
  // The gradient, where that in a gain is in its logarithm. After Kaczmarz steps: the changes that
  // groups of frames made side by side, weighted by the illumination (object) and by the number of
  // frames (probe).
  Scene sums;
  FrameSums frames;

  void reset(const Scene& scene, const Wanted& wanted);
  // Adds the tally of a subset of consecutive frames.
  void add(const Tally& part, Index first);
};

template <class T>
class FrameGroup;

// Runs passes over frames that are in memory. Threads take groups of neighbouring frames.
class Scanner {
 public:
  explicit Scanner(const Optics& optics);
  ~Scanner();

  const Optics& optics() const { return optics_; }

  // Adds to the tally. `frames` holds those of the scene from `first` on.
  void sweep(const Scene& scene, const Detector& detector, const Pass& pass, const Frames& frames,
             Index first, Tally& tally) const;
  // The modelled intensities of the frames that are not set aside, contiguous.
  void predict(const Scene& scene, const Detector& detector, float* intensities) const;
  // One frame's scaled intensities, with kGap in its gaps.
  static RealImage read(const Detector& detector, const Frames& frames, Index frame);

  // The unitary map from the object's plane to the detector's, or back, for one wave.
  Image propagate(const Image& wave, bool back) const;

 private:
  template <class T>
  using Groups = std::vector<std::unique_ptr<FrameGroup<T>>>;
  template <class T>
  struct Engine {
    std::optional<Windowed<T>> windowed;
    PerWorker<Groups<T>> groups;
  };

  template <class T, class Work, class Merge>
  static void run(const Engine<T>& engine, const Scene& scene, Range range, const Work& work,
                  const Merge& merge);

  Optics optics_;
  Engine<float> single_;
  Engine<double> twice_;
};

}  // namespace ff::imaging
