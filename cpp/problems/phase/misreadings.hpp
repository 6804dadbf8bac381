// Two common mistakes leave a misfit that passes for noise: a complex signal taken as real, and
// intensities given as amplitudes or the reverse. Where there is a sign of one, the other reading
// is tried, and if it fits far better the verdict is overruled.
#pragma once

#include "problems/phase/verdict.hpp"

namespace ff {

void check_for_misreadings(const Model& model, Signal& signal, Verdict& verdict);

}  // namespace ff
