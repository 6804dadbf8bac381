// The preconditioner: for each unknown, 1 over the root of the loss's curvature in it.
//
// A frame's amplitudes see half of a small complex change of its exit wave, which gives the
// curvature in a pixel of the object or the probe. They barely see a change of phase that is smooth
// across the probe, or a move over a blank object; how much they do see is measured on a few
// frames.
#pragma once

#include "problems/ptychography/experiment.hpp"
#include "problems/ptychography/pyramid.hpp"

namespace ff::imaging {

LightMap object_scales(const LightMap& light);
Pyramid smooth_phase_scales(const Scan& scan, const LightMap& light);
// The changes of each pixel of the probe that a unit of its two unknowns makes.
struct ProbeScales {
  Image radial, tangential;
};
ProbeScales probe_scales(const Scan& scan);
Positions position_scales(const Scan& scan);
Eigen::ArrayXd log_gain_scales(const Scan& scan);
RealImage haze_curvature(const Scan& scan);

}  // namespace ff::imaging
