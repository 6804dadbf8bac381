// Operators from Python's arrays and callables.
#include "bindings/common.hpp"
#include "bindings/interpreter.hpp"
#include "operators/sparse.hpp"
#include "operators/split.hpp"

namespace ff {
namespace {

using namespace py::literals;

Operand dense(const py::array& matrix, bool may_copy) {
  const MatrixView view = view_of(matrix);
  return {.build = [view](Preparation preparation) { return make_dense(view, preparation); },
          .work = double(matrix.size()) * (view.complex ? 4 : 1),
          .may_copy = may_copy,
          .owner = matrix,
          .bytes = double(matrix.nbytes())};
}

Operand sparse(const Array<std::int64_t>& starts, const Array<std::int32_t>& columns,
               const py::array& values, Index cols) {
  const SparseRows rows{starts.data(), columns.data(), values.data(), starts.size() - 1,
                        values.dtype().kind() == 'c'};
  const auto build = [rows, cols, storage = storage_of(values)](Preparation preparation) {
    return make_sparse(rows, storage, cols, preparation);
  };
  return {.build = build,
          .work = 8.0 * values.size(),
          .may_copy = false,
          .owner = py::make_tuple(starts, columns, values)};
}

// Products by a Python callable: multiply(vectors, out, adjoint).
class External final : public SplitOperator {
 public:
  explicit External(py::handle multiply) : multiply_(multiply) {}

 protected:
  void multiply(const Vectors& in, const Vectors& out, bool adjoint) const override {
    with_python([&] { call_python(multiply_, view(in), view(out), adjoint); });
  }

 private:
  static Doubles view(const Vectors& vectors) {
    const py::capsule owner(new Vectors(vectors), [](void* p) { delete static_cast<Vectors*>(p); });
    return Doubles(vectors->size(), vectors->data(), owner);
  }

  py::handle multiply_;
};

Operand external(Index rows, Index cols, bool complex, bool single, const py::function& multiply) {
  const auto build = [=, handle = py::handle(multiply)](Preparation preparation) {
    auto op = std::make_unique<External>(handle);
    op->rows = rows;
    op->cols = cols;
    op->complex = complex;
    op->precision = single ? kRounding<float> : kRounding<double>;
    if (preparation != Preparation::kNone) op->probe();
    return op;
  };
  return {.build = build, .may_copy = false, .owner = multiply};
}

}  // namespace

void bind_operands(py::module_& module) {
  py::register_exception<NotFinite>(module, "NotFinite", PyExc_ValueError);
  py::class_<Operand>(module, "Operand");
  module.def("dense", dense, "matrix"_a, py::kw_only(), "may_copy"_a);
  module.def("sparse", sparse, "starts"_a, "columns"_a, "values"_a, "cols"_a);
  module.def("external", external, py::kw_only(), "rows"_a, "cols"_a, "complex"_a, "single"_a,
             "multiply"_a);
}

}  // namespace ff
