// The data of a robust PCA, wherever they are.
#pragma once

#include "bindings/matrices.hpp"
#include "data/residuals.hpp"

namespace ff {

// Python describes the data; the residuals are built inside the call that uses them, on the team.
struct ResidualSource {
  std::function<std::unique_ptr<Residuals>()> build;
  double entries;  // read in a pass by this process
  py::object owner;
};

void bind_residuals(py::module_& module);

}  // namespace ff
