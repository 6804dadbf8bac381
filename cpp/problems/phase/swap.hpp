// Where the entries in each column of A have one modulus, say 1, |a x1 + b x2| = |a conj(x2) + b
// conj(x1)|. A signal that is mostly two entries then has a twin with the two swapped, and only the
// rest can tell them apart.
#pragma once

#include "problems/phase/verdict.hpp"

namespace ff {

struct Twin {
  Vector x;
  bool fits_better;  // clearly, or else about as well
};

// Whether two entries hold most of the fit. Such signals have more rivals than speckle does.
bool has_dominant_entries(const Model& model, const Geometry& geometry, const Signal& signal);

// The minimum next to the fit's twin, if that is another one and fits at least about as well.
std::optional<Twin> find_twin(const Model& model, const Geometry& geometry, Signal& signal);

Verdict doubt_for_twin(const Signal& signal);

}  // namespace ff
