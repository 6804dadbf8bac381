// What every solver is told, and what it reports.
#include <pybind11/native_enum.h>

#include "bindings/common.hpp"
#include "kernels/level.hpp"
#include "runtime/platform.hpp"

namespace ff {

void bind_controls(py::module_& module) {
  using namespace py::literals;
  module.def("supported_levels", supported_levels);
  module.def("load_kernels", load_kernels, "path"_a);
  module.def("available_threads", available_threads);
  module.def("physical_memory", platform::physical_memory);

  py::class_<Settings>(module, "Settings")
      .def(py::init<int, double, Index, std::uint64_t, std::optional<py::function>,
                    std::optional<py::function>>(),
           "threads"_a, "tol"_a, "max_iter"_a, "seed"_a, "callback"_a, "tick"_a)
      .def_readonly("threads", &Settings::threads)
      .def_readonly("tol", &Settings::tol)
      .def_readonly("max_iter", &Settings::max_iter)
      .def_readonly("seed", &Settings::seed);

  py::native_enum<Algorithm>(module, "Algorithm", "enum.Enum")
      .value("AUTO", Algorithm::kAuto)
      .value("WF", Algorithm::kWf)
      .value("TWF", Algorithm::kTwf)
      .value("MEDIAN_TWF", Algorithm::kMedianTwf)
      .value("RWF", Algorithm::kRwf)
      .value("MEDIAN_RWF", Algorithm::kMedianRwf)
      .value("TAF", Algorithm::kTaf)
      .value("RAF", Algorithm::kRaf)
      .value("SPARTA", Algorithm::kSparta)
      .value("KACZMARZ", Algorithm::kKaczmarz)
      .value("GS", Algorithm::kGs)
      .value("GD", Algorithm::kGd)
      .value("PERTURBED_GD", Algorithm::kPerturbedGd)
      .value("TRUST_REGION", Algorithm::kTrustRegion)
      .value("REGULARIZED_GD", Algorithm::kRegularizedGd)
      .value("PROJECTED_GD", Algorithm::kProjectedGd)
      .value("SCALED_GD", Algorithm::kScaledGd)
      .value("ALS", Algorithm::kAls)
      .value("VARPRO", Algorithm::kVarpro)
      .finalize();
  py::class_<Method>(module, "Method")
      .def(py::init<Algorithm, std::map<std::string, double>, bool>(), "algorithm"_a, "constants"_a,
           "has_default_step"_a = true)
      .def_readonly("algorithm", &Method::algorithm)
      .def_readonly("constants", &Method::constants);
  py::native_enum<Start>(module, "Start", "enum.Enum")
      .value("AUTO", Start::kAuto)
      .value("SPECTRAL", Start::kSpectral)
      .value("RANDOM", Start::kRandom)
      .value("GIVEN", Start::kGiven)
      .finalize();

  py::native_enum<Status>(module, "Status", "enum.Enum")
      .value("converged", Status::kConverged)
      .value("ambiguous", Status::kAmbiguous)
      .value("max_iter", Status::kMaxIter)
      .value("diverged", Status::kDiverged)
      .value("stopped", Status::kStopped)
      .finalize();
  py::native_enum<Reason> reasons(module, "Reason", "enum.Enum");
#define FF_VALUE(enumerator, name) reasons.value(name, Reason::enumerator);
  FF_REASONS(FF_VALUE)
#undef FF_VALUE
  reasons.finalize();
  py::class_<Report>(module, "Report")
      .def_readonly("status", &Report::status)
      .def_readonly("reason", &Report::reason)
      .def_readonly("message", &Report::message)
      .def_readonly("passes", &Report::passes)
      .def_readonly("residual", &Report::residual)
      .def_property_readonly("history", [](const Report& report) {
        return Doubles(std::ssize(report.history), report.history.data());
      });
}

}  // namespace ff
