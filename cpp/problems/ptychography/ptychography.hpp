// Ptychography: an object and a probe from the frames of a scan, by least squares on amplitudes
// (Thibault and Guizar-Sicairos, New Journal of Physics 14, 2012), with the probe as a mixture of
// modes (Thibault and Menzel, Nature 494, 2013).
#pragma once

#include "problems/ptychography/audit.hpp"
#include "problems/ptychography/extras.hpp"
#include "solve/verdict.hpp"

namespace ff::imaging {

// In the user's units, and with no carrier on the probe if the frames are centred.
struct PtychographyRequest {
  Geometry geometry = Geometry::kFarField;
  Positions positions;
  ImageOf<std::uint8_t> valid;
  Image probe;        // empty if it is to be guessed
  Image object;       // a warm start, which needs the probe; or empty
  Point origin;       // of that object
  LightMap aperture;  // as the instrument's
  Eigen::ArrayXd gain;
  RealImage background;
  Index modes = 0;  // 0 leaves the number to the data
  // Whether each is fitted; unset leaves that to the data.
  std::optional<bool> fits_positions, fits_gains, fits_background;
};

struct PtychographyResult {
  Report report;
  Scene scene;        // in the user's units, as the request
  Positions nominal;  // the positions as given, in the detector's orientation
  LightMap illumination;
  ImageOf<std::uint8_t> valid;
  bool centered = false;
  Audit audit;
};

PtychographyResult solve_ptychography(const Optics& optics,
                                      std::shared_ptr<const Recording> recording,
                                      const PtychographyRequest& request, const Controls& controls);

// The frames that a scene in the user's units predicts.
void predict_frames(const Optics& optics, Scene scene, bool centered, float* intensities);

}  // namespace ff::imaging
