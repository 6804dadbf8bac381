// The extension module: each other file here binds one part, in the order that their types need.
#include <pybind11/pybind11.h>

#define FF_BIND(part)                   \
  void bind_##part(pybind11::module_&); \
  bind_##part(module)

namespace ff {

void bind_all(pybind11::module_& module) {
  FF_BIND(controls);
  FF_BIND(operands);
  FF_BIND(fourier);
  FF_BIND(optics);
  FF_BIND(ptychography);
  FF_BIND(sweeps);
  FF_BIND(phase);
  FF_BIND(single_pattern);
  FF_BIND(models);
  FF_BIND(matrices);
  FF_BIND(lowrank);
  FF_BIND(sensing);
  FF_BIND(completion);
  FF_BIND(bounds);
  FF_BIND(robust);
  FF_BIND(implicit);
  FF_BIND(tensor);
}

}  // namespace ff

PYBIND11_MODULE(_core, module) { ff::bind_all(module); }
