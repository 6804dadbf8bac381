// Signals that a near symmetry of |A x| makes hard to tell from the fit.
#pragma once

#include "problems/phase/signal.hpp"

namespace ff {

// Whether two entries hold most of x. Such signals have more rivals than speckle does.
bool has_dominant_entries(const Model& model, const Signal& signal, const Vector& x);

// Those that the data could mistake for x, of:
// - x with its two largest entries swapped in size. Where the entries in each column of A have one
//   modulus, say 1, |a x1 + b x2| = |a conj(x2) + b conj(x1)|.
// - the twin image behind the first mask: conjugated and flipped, which leaves its pattern alone.
std::vector<Vector> near_symmetries(const Model& model, Signal& signal, const Vector& x);

// The groups into which the entries of x that stand clear of a relative `error` fall, if no
// measurement holds entries of two groups. Each has a sign or phase of its own.
Index count_groups(const Model& model, Signal& signal, double error);

}  // namespace ff
