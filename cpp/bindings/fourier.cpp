// The only file of the core that knows pyFFTW: it takes FFTW's plans out of their Python objects,
// so that threads can run them without the interpreter.
#include "bindings/optics.hpp"

namespace ff {
namespace {

// The Cython interface that pyfftw.pxd declares in this series: the start of the table of a plan's
// methods. pyproject.toml asks for the same series.
constexpr const char* kKnownSeries = "0.15.";
struct FftwExecution {
  void (*execute)(void*, void*, void*);
  void *plan, *input, *output;
};
struct FftwMethods {
  void *update_arrays, *private_update_arrays, *execute;
  FftwExecution (*get_fftw_exe)(PyObject*);
};

// A call through a table of another layout would crash, so all that can be checked comes first.
const FftwMethods& methods_of(const py::handle& plan) {
  const py::module_ library = py::module_::import("pyfftw");
  const auto version = library.attr("__version__").cast<std::string>();
  const py::object type = library.attr("FFTW");
  if (!version.starts_with(kKnownSeries) || !py::hasattr(type, "__pyx_vtable__")) {
    throw py::import_error("pyFFTW " + version + " is installed; factorflow needs " + kKnownSeries +
                           "x, whose C interface it knows");
  }
  if (!py::type::of(plan).is(type)) throw py::type_error("expected a plan of type pyfftw.FFTW");
  return *type.attr("__pyx_vtable__").cast<py::capsule>().get_pointer<FftwMethods>();
}

FourierPlan plan_of(const py::handle& plan) {
  const FftwExecution execution = methods_of(plan).get_fftw_exe(plan.ptr());
  if (execution.input != plan.attr("input_array").cast<py::array>().data()) {
    throw py::import_error("this build of pyFFTW has a different C interface");
  }
  return {execution.execute, execution.plan};
}

// From the plan of the whole, and optionally those of a slab and a strip.
FourierTransform transform_of(const py::list& plans) {
  FourierTransform transform{.whole = plan_of(plans[0])};
  if (plans.size() == 1) return transform;
  const auto array = plans[0].attr("input_array").cast<py::array>();
  transform.slab = plan_of(plans[1]);
  transform.strip = plan_of(plans[2]);
  transform.slabs = array.shape(0);
  transform.slab_bytes = array.strides(0);
  return transform;
}

}  // namespace

Fourier fourier_of(const py::object& plans) {
  return plans.is_none() ? Fourier{} : plans.cast<const HeldFourier&>().fourier;
}

void bind_fourier(py::module_& module) {
  using namespace py::literals;
  py::class_<HeldFourier>(module, "Fourier")
      .def(py::init([](const py::list& forward, const py::list& backward, Index pitch) {
             return HeldFourier{{transform_of(forward), transform_of(backward), pitch},
                                py::make_tuple(forward, backward)};
           }),
           "forward"_a, "backward"_a, "pitch"_a);
}

}  // namespace ff
