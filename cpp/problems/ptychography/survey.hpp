// What a sample of the frames shows before any fit.
#pragma once

#include "problems/ptychography/experiment.hpp"

namespace ff::imaging {

// Fills in the instrument's detector (faulty pixels, scale, centre), its mean frame, and the light
// below which a frame is empty. The detector's `valid` must hold what the user has declared.
void survey(Instrument& instrument, const Frames& sample);

}  // namespace ff::imaging
