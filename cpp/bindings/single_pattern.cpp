// Phase retrieval from one far-field pattern.
#include "problems/single_pattern/single_pattern.hpp"

#include <pybind11/native_enum.h>

#include "bindings/optics.hpp"

namespace ff {
namespace {

using single_pattern::Result;

Result retrieve(const HeldOptics& held, const Doubles& data, bool intensities, bool centered,
                Values values, const std::optional<Array<bool>>& support,
                std::optional<double> background, const std::optional<Array<Complex>>& init,
                const Settings& settings) {
  const Optics& optics = held.optics;
  const Index pixels = optics.pixels();
  if (data.size() != pixels || (support && support->size() != pixels) ||
      (init && init->size() != pixels) || optics.single.pitch != optics.twice.pitch) {
    throw py::value_error("the arrays and the plans must share one layout");
  }
  const single_pattern::Request request{.data = data.data(),
                                        .intensities = intensities,
                                        .centered = centered,
                                        .values = values,
                                        .support = support ? support->data() : nullptr,
                                        .background = background,
                                        .init = init ? init->data() : nullptr};
  constexpr double kWorkPerPixel = 600;  // threads meet once in ten pairs of transforms
  Session session(settings);
  Result result;
  session.run(kWorkPerPixel * pixels,
              [&] { result = single_pattern::retrieve(optics, request, session.controls()); });
  return result;
}

}  // namespace

void bind_single_pattern(py::module_& module) {
  using namespace py::literals;
  py::native_enum<Values>(module, "Values", "enum.Enum")
      .value("COMPLEX", Values::kComplex)
      .value("REAL", Values::kReal)
      .value("NONNEGATIVE", Values::kNonnegative)
      .finalize();
  py::class_<Result>(module, "PatternResult")
      .def_readonly("report", &Result::report)
      .def_property_readonly("x", array_view(&Result::x))
      .def_readonly("error", &Result::error)
      .def_readonly("background", &Result::background);
  module.def("retrieve_single_pattern", retrieve, "optics"_a, "data"_a, "intensities"_a,
             "centered"_a, "values"_a, "support"_a, "background"_a, "init"_a, "settings"_a);
}

}  // namespace ff
