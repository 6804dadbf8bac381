// First estimates. Each sets a signal's x.
#pragma once

#include "problems/phase/signal.hpp"

namespace ff {

// The user's, for signal `index` of the request.
void start_given(const Model& model, Signal& signal, Index index);

// Normal in whitened variables, with the norm that the data suggest.
void start_at_random(const Model& model, Signal& signal);

// A few Lanczos steps in whitened variables, with the pre-processing that is best for speckle
// (Luo, Alghamdi and Lu 2019), or with the amplitudes as weights if the light is concentrated.
void start_spectrally(const Model& model, const Signals& signals);

// The signal that comes closest to giving every measurement the same phase. In a hologram that is
// the plane wave, near which alone descent avoids false ramps and vortices.
void start_at_plane_wave(const Model& model, Signal& signal);
// Whether that start fits the data roughly as it is.
bool is_near_plane_wave(const Model& model, Signal& signal);

// Constant and positive.
void start_flat(const Model& model, Signal& signal);

// 1 on the `count` entries whose columns are brightest where the data are, by real component.
Vector likely_support(const Model& model, Signal& signal, Index count);

// Grows a support from the `choice`-th most likely entry, by thresholded steps.
void start_sparse(const Model& model, Signal& signal, Index choice);

// Under entries of A of one modulus, every single spike fits nearly constant data about as well,
// and is a local minimum. The intensities' deviations from their mean tell which is the right one,
// or which two: swapping a pair hardly changes the data. `runner_up` takes the second.
void start_at_spike(const Model& model, Signal& signal, bool runner_up);

}  // namespace ff
