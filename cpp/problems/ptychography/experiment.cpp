#include "problems/ptychography/experiment.hpp"

namespace ff::imaging {
namespace {

class HeldFrames final : public Recording {
 public:
  explicit HeldFrames(Frames frames)
      : Recording(std::ssize(frames.values)), frames_(std::move(frames)) {}

  Frames take(const FrameList& frames) const override {
    Frames taken{frames_.type, {}, {}, frames_.owner};
    for (const Index k : frames) {
      taken.values.push_back(frames_.values[k]);
      if (!frames_.observed.empty()) taken.observed.push_back(frames_.observed[k]);
    }
    return taken;
  }

 private:
  Frames frames_;
};

Eigen::Array<double, 1, 2> middle_of(const Positions& positions, const FrameList& frames) {
  Eigen::Array<double, 1, 2> middle;
  for (int axis = 0; axis < 2; ++axis) {
    std::vector<double> values;
    for (const Index k : frames) values.push_back(positions(k, axis));
    middle[axis] = median(values);
  }
  return middle;
}

}  // namespace

void Recording::sweep(const Scanner& scanner, const Scene& scene, const Detector& detector,
                      const Pass& pass, Tally& tally) const {
  for (Index first = 0; first < scene.frames(); first += batch_) {
    const Frames frames = take(frames_in({first, std::min(first + batch_, scene.frames())}));
    scanner.sweep(scene, detector, pass, frames, first, tally);
  }
}

std::shared_ptr<const Recording> in_memory(Frames frames) {
  return std::make_shared<HeldFrames>(std::move(frames));
}

void Scan::sweep(const Wanted& wanted, Tally& tally, Stepping stepping, std::uint64_t seed) {
  Pass pass = style;
  pass.wanted = wanted;
  pass.stepping = stepping;
  pass.seed = seed;
  pass.least_light = instrument->least_light;
  tally.reset(scene, wanted);
  recording->sweep(instrument->scanner, scene, instrument->detector, pass, tally);
  sums = tally.frames;
  instrument->frames_swept += (scene.gain != 0).count();
}

double Scan::measure() {
  Tally tally;
  sweep({}, tally);
  return sums.loss.sum();
}

Scan Scan::subset(const FrameList& frames) const {
  Scan part{instrument, in_memory(recording->take(frames)), scene.subset(frames), {}, style};
  if (sums.loss.size() > 0) {
    part.sums = {sums.loss(frames), sums.misfit(frames), sums.light(frames), sums.pixels(frames)};
  }
  return part;
}

double Scan::misfit() const {
  return sums.light.sum() > 0 ? std::sqrt(sums.misfit.sum() / sums.light.sum()) : 1;
}

double Scan::noise() const { return sums.misfit.sum() / std::max(1.0, sums.pixels.sum()); }

FrameList central_frames(const Scene& scene, Geometry geometry, Index count) {
  FrameList frames = scene.live_frames();
  if (std::ssize(frames) <= count) return frames;
  const Positions positions = scene.positions();
  const auto sort_around = [&](const Eigen::Array<double, 1, 2>& point) {
    const Eigen::ArrayXd distance = (positions.rowwise() - point).square().rowwise().sum();
    std::stable_sort(frames.begin(), frames.end(),
                     [&](Index a, Index b) { return distance[a] < distance[b]; });
  };
  if (geometry == Geometry::kFourier) {
    sort_around({0, 0});
  } else {  // The middle itself may lie in a hole.
    sort_around(middle_of(positions, frames));
    sort_around(positions.row(frames[0]));
  }
  frames.resize(count);
  std::sort(frames.begin(), frames.end());
  return frames;
}

// At random within equal runs, since a fixed stride may pick one column of a raster.
FrameList spread_frames(const Scene& scene, Index count) {
  const FrameList live = scene.live_frames();
  if (std::ssize(live) <= count) return live;
  Random random(count);
  FrameList frames;
  for (Index i = 0; i < count; ++i) {
    const Range run = part_of(std::ssize(live), i, count);
    frames.push_back(live[run.begin + random.below(run.size())]);
  }
  return frames;
}

}  // namespace ff::imaging
