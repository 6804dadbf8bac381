// The usual wrong minimum of a strong phase object: a point round which the phase winds by a whole
// turn. No small step removes it, so it is divided out.
#pragma once

#include <optional>

#include "operators/scene.hpp"

namespace ff::imaging {

// The object without the lone vortices of its lit field, if it has any.
std::optional<Image> without_vortices(const Scene& scene);

}  // namespace ff::imaging
