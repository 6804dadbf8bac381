// Getting near the answer: a contest of first guesses on a few frames, and block Kaczmarz passes.
#pragma once

#include "problems/ptychography/experiment.hpp"

namespace ff::imaging {

// How the positions as given map to the detector's axes: swapped first, then reversed.
struct Orientation {
  bool swapped = false, rows_reversed = false, cols_reversed = false;

  Positions applied_to(Positions positions) const;
};

// Makes the object one that passes the probe unchanged.
void clear_object(Scan& scan);

// One step for each frame, `passes` times over. Empty frames are set aside.
void relax(Scan& scan, Index passes, bool move_probe, Random& random);

// Sets the scene's probe, and turns its positions. A probe that it holds already is tried first.
// If `may_add_haze`, the faintest light in the mean frame is tried as a background.
Orientation choose_start(Scan& scan, bool may_add_haze, Random& random);

}  // namespace ff::imaging
