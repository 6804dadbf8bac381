// All that predicts the frames of a scan:
//
//   frame[k] = gain[k]^2 sum_m |propagate(probe[m] at position k * object)|^2 + haze^2
#pragma once

#include "linalg/vectors.hpp"
#include "runtime/team.hpp"

namespace ff::imaging {

template <class T>
using ImageOf = Eigen::Array<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Image = ImageOf<Complex>;
using RealImage = ImageOf<double>;
using LightMap = ImageOf<float>;

// Rows and columns.
template <class T>
using PairsOf = Eigen::Array<T, Eigen::Dynamic, 2, Eigen::RowMajor>;
using Positions = PairsOf<double>;
using Point = Eigen::Array<Index, 1, 2>;

using FrameList = std::vector<Index>;
FrameList frames_in(Range range);

struct Box {
  Point corner, sides;
};

// The part of an image within a box, where `origin` is the place of the image's first pixel.
template <class Array>
auto crop(Array& image, const Point& origin, const Box& box) {
  return image.block(box.corner[0] - origin[0], box.corner[1] - origin[1], box.sides[0],
                     box.sides[1]);
}

struct Scene {
  Image object;
  Point origin = Point::Zero();  // of the object, in the coordinates of the positions
  Image probe;                   // its modes, one below another
  // A window lies at whole pixels, and the probe is shifted within it by the rest of its position.
  PairsOf<Index> corners;
  Positions offsets;
  Eigen::ArrayXd gain;  // of amplitudes; 0 sets a frame aside
  RealImage haze;       // the root of the background, in the detector's shape

  Index frames() const { return gain.size(); }
  Index rows() const { return haze.rows(); }
  Index cols() const { return haze.cols(); }
  Index modes() const { return probe.rows() / rows(); }
  auto mode(Index m) { return probe.middleRows(m * rows(), rows()); }
  auto mode(Index m) const { return probe.middleRows(m * rows(), rows()); }
  Box window(Index frame) const { return {corners.row(frame), {rows(), cols()}}; }
  Positions positions() const { return corners.cast<double>() + offsets; }

  FrameList live_frames() const;
  Box box_around(const FrameList& frames) const;
  // Sets corners and offsets, and crops the object or repeats its edges to hold just the windows.
  void place(const Positions& positions);
  // The scene of those frames alone.
  Scene subset(const FrameList& frames) const;

  // The sum over modes of |probe|^2.
  LightMap probe_power() const;
  // What those frames throw on each pixel of a box around them, to the nearest pixel.
  LightMap illumination(const FrameList& frames, const Box& box) const;
  LightMap illumination() const;
};

}  // namespace ff::imaging
