// Other readings of the same data, any of which may fit far better than the one asked for.
#pragma once

#include "problems/phase/signal.hpp"
#include "solve/solve.hpp"

namespace ff {

// For a measured fit: amplitudes for intensities or the reverse, one more vector (which under a
// real A is an imaginary part), and no prior on the signal.
std::vector<RivalFit> fit_rival_models(const Model& model, Signal& signal);

// Frames that are centred, and not declared so, are fitted just as well by a signal that alternates
// in sign from pixel to pixel. Gives how much smoother the other reading is, if at all.
std::optional<RivalModel> other_centring(const Model& model, const Vector& x);

}  // namespace ff
