// A scan as the solver sees it: the instrument, the recorded frames and the scene fitted to them.
#pragma once

#include <atomic>

#include "operators/scan.hpp"

namespace ff::imaging {

// Frames, wherever they lie.
class Recording {
 public:
  explicit Recording(Index batch) : batch_(batch) {}
  virtual ~Recording() = default;

  // `frames` ascends.
  virtual Frames take(const FrameList& frames) const = 0;
  // Adds a pass over all frames to the tally. By default it takes them a batch at a time.
  virtual void sweep(const Scanner& scanner, const Scene& scene, const Detector& detector,
                     const Pass& pass, Tally& tally) const;

 private:
  Index batch_;
};

std::shared_ptr<const Recording> in_memory(Frames frames);

// In Fourier ptychography the object is a spectrum whose zero frequency lies in the middle of the
// window at position 0, the probe is the pupil, and the frames are images.
enum class Geometry { kFarField, kNearField, kFourier };

struct Instrument {
  Scanner scanner;
  Geometry geometry;
  LightMap aperture = {};  // 1 where the probe may have light, else 0; empty if everywhere
  Detector detector = {};
  RealImage mean_frame = {};
  double least_light = 0;  // of a frame that is not empty
  std::atomic<Index> frames_swept = 0;

  bool is_fourier() const { return geometry == Geometry::kFourier; }
};

struct Scan {
  Instrument* instrument;
  std::shared_ptr<const Recording> recording;
  Scene scene;
  FrameSums sums = {};  // of the last pass
  Pass style = {};      // the precision and the loss of its passes

  void sweep(const Wanted& wanted, Tally& tally, Stepping stepping = Stepping::kNone,
             std::uint64_t seed = 0);
  // A pass that only renews the sums. Returns the loss.
  double measure();
  // Those frames, which must ascend, held in memory.
  Scan subset(const FrameList& frames) const;

  double misfit() const;  // of amplitudes, relative
  double noise() const;   // the mean squared residual of a pixel
};

// At most `count` live frames, ascending: the nearest to the middle of the scan, or spread over it.
FrameList central_frames(const Scene& scene, Geometry geometry, Index count);
FrameList spread_frames(const Scene& scene, Index count);

// Runs independent solves, each on one thread if they can keep the team busy, else each on all.
template <class Task>
void side_by_side(Index count, const Task& task) {
  if (count >= team_size()) {
    parallel_for(count, task);
    return;
  }
  for (Index i = 0; i < count; ++i) task(i);
}

}  // namespace ff::imaging
