#include "operators/scene.hpp"

#include <numeric>

namespace ff::imaging {
namespace {

Image cut_out(const Image& image, const Point& origin, const Box& box) {
  Image result(box.sides[0], box.sides[1]);
  const Point start = box.corner - origin;
  for (Index i = 0; i < result.rows(); ++i) {
    const auto line = image.row(std::clamp<Index>(start[0] + i, 0, image.rows() - 1));
    for (Index j = 0; j < result.cols(); ++j) {
      result(i, j) = line[std::clamp<Index>(start[1] + j, 0, image.cols() - 1)];
    }
  }
  return result;
}

}  // namespace

FrameList frames_in(Range range) {
  FrameList frames(range.size());
  std::iota(frames.begin(), frames.end(), range.begin);
  return frames;
}

FrameList Scene::live_frames() const {
  FrameList live = frames_in({0, frames()});
  std::erase_if(live, [&](Index k) { return gain[k] == 0; });
  return live;
}

Box Scene::box_around(const FrameList& frames) const {
  Point low = corners.row(frames[0]);
  Point high = low;
  for (const Index k : frames) {
    low = low.min(corners.row(k));
    high = high.max(corners.row(k));
  }
  return {low, high - low + Point(rows(), cols())};
}

void Scene::place(const Positions& positions) {
  corners = positions.round().cast<Index>();
  offsets = positions - corners.cast<double>();
  const Box box = box_around(frames_in({0, frames()}));
  if ((box.corner == origin).all() && (box.sides == Point(object.rows(), object.cols())).all()) {
    return;
  }
  object = cut_out(object, origin, box);
  origin = box.corner;
}

Scene Scene::subset(const FrameList& frames) const {
  const Box box = box_around(frames);
  const auto both = Eigen::placeholders::all;
  return {.object = crop(object, origin, box),
          .origin = box.corner,
          .probe = probe,
          .corners = corners(frames, both),
          .offsets = offsets(frames, both),
          .gain = gain(frames),
          .haze = haze};
}

LightMap Scene::probe_power() const {
  LightMap power = LightMap::Zero(rows(), cols());
  for (Index m = 0; m < modes(); ++m) power += mode(m).abs2().cast<float>();
  return power;
}

LightMap Scene::illumination(const FrameList& frames, const Box& box) const {
  const LightMap power = probe_power();
  LightMap light = LightMap::Zero(box.sides[0], box.sides[1]);
  parallel_ranges(light.rows(), rows() / 2, [&](Range band) {
    for (const Index k : frames) {
      const Point at = corners.row(k) - box.corner;
      const Index first = std::max(band.begin, at[0]);
      const Index height = std::min(band.end, at[0] + rows()) - first;
      if (height <= 0) continue;
      light.block(first, at[1], height, cols()) +=
          float(square(gain[k])) * power.middleRows(first - at[0], height);
    }
  });
  return light;
}

LightMap Scene::illumination() const {
  return illumination(live_frames(), {origin, {object.rows(), object.cols()}});
}

}  // namespace ff::imaging
