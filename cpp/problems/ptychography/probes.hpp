// First guesses at a probe, from the mean frame.
#pragma once

#include "problems/ptychography/experiment.hpp"

namespace ff::imaging {

// Each has the power of `pattern`, which is the mean frame less any background.
std::vector<Image> guess_probes(const Instrument& instrument, const RealImage& pattern,
                                Random& random);

// The probe with one more mode, which is like the first but uneven across it.
Image with_another_mode(const Scene& scene, Random& random);

}  // namespace ff::imaging
