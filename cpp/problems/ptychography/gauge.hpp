// What no frame can see: a factor, a phase and a phase ramp that pass between object and probe, the
// scale that passes between probe and gains, and unitary mixtures of the modes.
#pragma once

#include "problems/ptychography/experiment.hpp"

namespace ff::imaging {

// Radians a pixel, down and across.
using Slope = Eigen::Array<double, 1, 2>;

// The mean gradient of an image's phase.
Slope phase_slope(const Image& image, const LightMap& weight);
// Multiplies by factor * exp(i slope . pixel).
void tilt(Eigen::Ref<Image> image, const Slope& slope, Complex factor = 1);
// Moves the spectrum of each mode by so many pixels.
Image with_carrier(Image probe, Index rows, const Point& pixels);

// 1 where the light is at least half of what the average photon meets, else 0.
LightMap lit_field(const LightMap& light);

// Leaves the lit object with a mean power of 1, no phase and no ramp; for Fourier ptychography, the
// pupil. The modes become orthogonal, the strongest first.
void fix_gauge(Scan& scan);

}  // namespace ff::imaging
