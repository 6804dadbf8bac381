// What real instruments add: errors in the positions, a varying source, stray light and further
// modes. Each is tried on a sample of the frames with the object held, and fitted if it helps.
#pragma once

#include "problems/ptychography/refit.hpp"

namespace ff::imaging {

// What the user has left to the data.
struct Open {
  bool positions = true, gains = true, haze = true, modes = true;
};

// Frees the parts of the scene that help, or adds a mode. Returns whether it did.
bool extend_model(Scan& scan, Freedom& freedom, const Open& open, Monitor& monitor, Random& random);

// Takes a background out of the model again if the descent has left next to nothing of it.
void drop_faded_haze(Scan& scan, Freedom& freedom);

// Sets aside frames that fit far worse than the rest. Returns whether there were any.
bool reject_frames(Scan& scan);

// Sets the limit of Huber's loss from the residuals, so that stray counts have little pull.
void limit_residuals(Scan& scan);

}  // namespace ff::imaging
