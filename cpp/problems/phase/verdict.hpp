// Whether a fit can be trusted. A small misfit is not enough: other signals must not fit as well.
#pragma once

#include "problems/phase/signal.hpp"

namespace ff {

struct Verdict {
  Status status = Status::kConverged;
  std::string message;
  double error_estimate = 0;
};

bool is_exact(const Model& model, const Signal& signal);

// Whether the misfit is too small to be that of a wrong local minimum.
bool misfit_is_credible(const Model& model, const Geometry& geometry, const Signal& signal);

// Whether the fit follows the data more closely than it could follow data unrelated to A.
bool beats_chance(const Model& model, const Signal& signal);

// Throws the fit well away, and sees whether its own noise-free data bring it back. That finds
// dependent columns, repeated rows and masks too much alike. These two read `fitted`.
// By Kaczmarz passes; false means only that it could not tell.
bool returns_quickly(const Model& model, Signal& signal);
// By descent; false means that a different signal fits.
bool is_isolated(const Model& model, const Geometry& geometry, Signal& signal);

// For a fit that is credible, or confirmed by starts that ended up to `scatter` away.
Verdict accept(const Model& model, const Geometry& geometry, const Signal& signal, bool isolated,
               double scatter = 0);
// For one that is not, after that many starts.
Verdict doubt(const Model& model, const Signal& signal, int starts);

}  // namespace ff
