// First guesses at a probe, from the mean frame.
#pragma once

#include "problems/ptychography/experiment.hpp"

namespace ff::imaging {

// Each has the power of `pattern`, which is the mean frame less any background.
std::vector<Image> guess_probes(const Instrument& instrument, const RealImage& pattern,
                                Random& random);

// The probe with one more mode, which is like the first but uneven across it.
Image with_another_mode(const Scene& scene, Random& random);
// Here the first mode shakes in the direction of `angle`, which gives the new one that share of its
// power, and leaves the beam's own far field as it is.
Image with_shaking(const Scene& scene, double angle, double share);

}  // namespace ff::imaging
