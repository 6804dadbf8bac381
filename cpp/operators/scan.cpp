#include "operators/scan.hpp"

#include "kernels/table.hpp"
#include "operators/frame_group.hpp"

namespace ff::imaging {
namespace {

// Groups are large enough that copying their part of the object costs little beside their
// transforms, and small enough that those copies take little memory.
constexpr Index kLargestGroup = 512;
constexpr Index kLeastGroupPixels = 1 << 15;

// Reorders frames so that each of `parts` equal runs is compact, by cutting the longer side.
void cluster(const Scene& scene, FrameList& frames, Range groups, Index parts) {
  if (groups.size() < 2) return;
  const auto start = [&](Index group) {
    return frames.begin() + part_of(std::ssize(frames), group, parts).begin;
  };
  const Box box = scene.box_around({start(groups.begin), start(groups.end)});
  const int axis = box.sides[1] > box.sides[0];
  std::sort(start(groups.begin), start(groups.end), [&](Index a, Index b) {
    return std::pair(scene.corners(a, axis), a) < std::pair(scene.corners(b, axis), b);
  });
  const Index middle = groups.begin + groups.size() / 2;
  cluster(scene, frames, {groups.begin, middle}, parts);
  cluster(scene, frames, {middle, groups.end}, parts);
}

template <class Array>
void zero_like(Array& sums, const Array& values, bool wanted) {
  sums.resize(wanted ? values.rows() : 0, values.cols());
  parallel_ranges(sums.rows(), ceil_div(kVectorGrain, sums.cols()),
                  [&](Range rows) { sums.middleRows(rows.begin, rows.size()).setZero(); });
}

}  // namespace

void Tally::reset(const Scene& scene, const Wanted& wanted) {
  sums.origin = scene.origin;
  zero_like(sums.object, scene.object, wanted.object);
  zero_like(sums.probe, scene.probe, wanted.probe);
  zero_like(sums.haze, scene.haze, wanted.haze);
  sums.offsets.setZero(scene.frames(), 2);
  for (Eigen::ArrayXd* array :
       {&sums.gain, &frames.loss, &frames.misfit, &frames.light, &frames.pixels}) {
    array->setZero(scene.frames());
  }
}

void Tally::add(const Tally& part, Index first) {
  const Scene& other = part.sums;
  if (sums.object.size() > 0) {
    crop(sums.object, sums.origin, {other.origin, {other.object.rows(), other.object.cols()}}) +=
        other.object;
  }
  sums.probe += other.probe;
  sums.haze += other.haze;
  const Index count = other.frames();
  sums.offsets.middleRows(first, count) = other.offsets;
  sums.gain.segment(first, count) = other.gain;
  frames.loss.segment(first, count) = part.frames.loss;
  frames.misfit.segment(first, count) = part.frames.misfit;
  frames.light.segment(first, count) = part.frames.light;
  frames.pixels.segment(first, count) = part.frames.pixels;
}

Scanner::Scanner(const Optics& optics) : optics_(optics) {
  single_.windowed.emplace(optics, optics.detector);
  twice_.windowed.emplace(optics, optics.detector);
}

Scanner::~Scanner() = default;

// Works through the live frames of a range, a group for each thread at a time, and merges in order.
template <class T, class Work, class Merge>
void Scanner::run(const Engine<T>& engine, const Scene& scene, Range range, const Work& work,
                  const Merge& merge) {
  FrameList frames = frames_in(range);
  std::erase_if(frames, [&](Index k) { return scene.gain[k] == 0; });
  const Index count = std::ssize(frames);
  if (count == 0) return;
  const Index together =
      std::min(count, task_count(count * scene.haze.size(), kLeastGroupPixels, 1));
  const Index parts = together * ceil_div(count, together * kLargestGroup);
  cluster(scene, frames, {0, parts}, parts);
  Groups<T>& groups = engine.groups.local();
  while (std::ssize(groups) < together) {
    groups.push_back(std::make_unique<FrameGroup<T>>(*engine.windowed));
  }
  for (Index done = 0; done < parts; done += together) {
    parallel_for(together, [&](Index task) {
      const Range own = part_of(count, done + task, parts);
      work(*groups[task], FrameList(frames.begin() + own.begin, frames.begin() + own.end));
    });
    for (Index task = 0; task < together; ++task) merge(*groups[task]);
  }
}

void Scanner::sweep(const Scene& scene, const Detector& detector, const Pass& pass,
                    const Frames& frames, Index first, Tally& tally) const {
  const auto sweep_with = [&](const auto& engine) {
    run(
        engine, scene, {first, first + std::ssize(frames.values)},
        [&](auto& group, FrameList own) {
          group.open(scene, detector, pass, std::move(own));
          group.sweep(frames, first, tally);
        },
        [&](auto& group) { group.add_to(tally.sums); });
  };
  if (pass.precise) {
    sweep_with(twice_);
  } else {
    sweep_with(single_);
  }
}

void Scanner::predict(const Scene& scene, const Detector& detector, float* intensities) const {
  const Pass pass;
  run(
      single_, scene, {0, scene.frames()},
      [&](FrameGroup<float>& group, FrameList own) {
        group.open(scene, detector, pass, std::move(own));
        group.predict(intensities);
      },
      [](FrameGroup<float>&) {});
}

RealImage Scanner::read(const Detector& detector, const Frames& frames, Index frame) {
  RealImage image(detector.valid.rows(), detector.valid.cols());
  kernels().twice.scan.load[int(frames.type)](raw_frame(detector, frames, frame), image.data(),
                                              image.cols());
  return image;
}

Image Scanner::propagate(const Image& wave, bool back) const {
  const Windowed<double>& windowed = *twice_.windowed;
  Waves<double> waves;
  windowed.reserve(waves, 1);
  const auto view = [&](Buffer<double>& buffer) {
    return as_image(buffer.data(), wave.rows(), wave.cols(), windowed.fourier().pitch);
  };
  view(waves.near) = wave / std::sqrt(wave.size());
  if (back) {
    windowed.propagate_back(windowed.transfer(0), waves.near.data(), waves.far.data());
  } else {
    windowed.propagate(windowed.transfer(0), waves.near.data(), waves.far.data());
  }
  return view(waves.far);
}

}  // namespace ff::imaging
