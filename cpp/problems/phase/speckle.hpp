// How far data are from speckle, the Gaussian field that a generic signal gives under well-spread
// measurements, and that the cheap routes assume.
#pragma once

#include "problems/phase/signal.hpp"

namespace ff {

// Root mean square of the balanced amplitudes: the norm of the signal in whitened variables.
double whitened_norm(const Signal& signal);

// The rows far brighter than speckle would be, if they hold enough of the energy to mislead a
// start. Empty if not.
std::vector<Index> dominant_rows(const Model& model, const Signal& signal);

// The amplitude to expect of each row from its norm, or under masks from its frame, alone.
Vector row_levels(const Model& model, const Signal& signal);

// The mean amplitude squared, over the mean intensity: 2 / pi for real speckle, pi / 4 for complex.
double flatness(const Signal& signal, const double* amplitude);

// Whether the data vary far less than speckle does: in a hologram, or if one entry holds most of
// the signal.
bool has_low_contrast(const Model& model, const Signal& signal);

}  // namespace ff
