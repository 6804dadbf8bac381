// How far a fit can be trusted, by a delete-d jackknife (Shao and Wu, Annals of Statistics 17,
// 1989). The middle of the scan is solved twice more from a clear object, each time without another
// quarter of its frames. The two objects differ by about the error, and each predicts the frames it
// lacked.
#pragma once

#include "problems/ptychography/refit.hpp"

namespace ff::imaging {

struct Audit {
  double error = 1;  // relative, of the lit field
  double skill = 0;  // the share of the variance of unseen frames that is predicted
  // Two images of the middle of the lit field, with the independent noise of half of the frames.
  Image halves[2];
};

Audit audit(const Scan& scan, Monitor& monitor, Random random);

// The number of clusters of frames whose illuminations do not meet.
Index count_islands(const Scene& scene);

}  // namespace ff::imaging
