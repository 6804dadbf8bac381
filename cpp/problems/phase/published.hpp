// The named methods, each as published, on the exact operator.
#pragma once

#include "problems/phase/signal.hpp"
#include "solve/solve.hpp"

namespace ff {

// `index` is the signal's place in the request. It comes with x set if the user gave a start.
Solution solve_as_published(const Model& model, Signal& signal, Index index);

}  // namespace ff
