// Matrix sensing.
#include "problems/sensing/sensing.hpp"

#include "bindings/matrices.hpp"

namespace ff {
namespace {

SensingResult sense_matrix(const Operand& operand, Index rows, Index cols, bool by_columns,
                           const Doubles& data, MatrixRequest request, const Settings& settings) {
  Session session(settings);
  request.controls = session.controls();
  const Vector y = to_vector(data);
  SensingResult result;
  session.run(operand.work / 2, [&] {
    result =
        sense(*operand.prepared(request.method.automatic()), rows, cols, by_columns, y, request);
  });
  return result;
}

}  // namespace

void bind_sensing(py::module_& module) {
  using namespace py::literals;
  py::class_<SensingResult, MatrixResult>(module, "SensingResult")
      .def_readonly("share", &SensingResult::share);
  module.def("sense", sense_matrix, "operand"_a, "rows"_a, "cols"_a, "by_columns"_a, "data"_a,
             "request"_a, "settings"_a);
}

}  // namespace ff
