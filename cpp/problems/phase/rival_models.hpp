// Other readings of the same data, any of which may fit far better than the one asked for.
#pragma once

#include "problems/phase/signal.hpp"
#include "solve/solve.hpp"

namespace ff {

// For a measured fit: amplitudes for intensities or the reverse, one more vector (which under a
// real A is an imaginary part), no prior on the signal, and centred frames for plain or the
// reverse.
std::vector<RivalFit> fit_rival_models(const Model& model, Signal& signal, bool is_doubted);

}  // namespace ff
