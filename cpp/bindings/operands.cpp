// Operators from Python's arrays and callables, and single sweeps over them.
#include <cmath>

#include "bindings/common.hpp"
#include "operators/row_operator.hpp"
#include "operators/sparse.hpp"
#include "operators/split.hpp"

namespace ff {
namespace {

using namespace py::literals;

Operand dense(const py::array& matrix, bool may_copy) {
  const MatrixView view = view_of(matrix);
  return {[view](Preparation preparation) { return make_dense(view, preparation); },
          double(matrix.size()) * (view.complex ? 4 : 1), may_copy, matrix,
          double(matrix.nbytes())};
}

// The usual proof that no pattern of zeros makes a problem ambiguous.
bool first_row_is_full(const Operand& operand) {
  const auto op = operand.build(Preparation::kNone);
  Vector row(op->length());
  op->read_row(0, row.data());
  return (as_matrix<double>(row.data(), op->parts(), op->cols).array() != 0).colwise().any().all();
}

Operand sparse(const Array<std::int64_t>& starts, const Array<std::int32_t>& columns,
               const py::array& values, Index cols) {
  const SparseRows rows{starts.data(), columns.data(), values.data(), starts.size() - 1,
                        values.dtype().kind() == 'c'};
  return {[rows, cols, storage = storage_of(values)](Preparation preparation) {
            return make_sparse(rows, storage, cols, preparation);
          },
          8.0 * values.size(), false, py::make_tuple(starts, columns, values)};
}

struct Outline {
  Index rows, cols;
  bool complex, single;

  void describe(Operator& op) const {
    op.rows = rows;
    op.cols = cols;
    op.complex = complex;
    op.precision = single ? kRounding<float> : kRounding<double>;
  }
};

// Products by a Python callable.
class External final : public SplitOperator {
 public:
  explicit External(py::handle multiply) : multiply_(multiply) {}

 protected:
  Vector product(Vector in, bool adjoint) const override {
    const py::gil_scoped_acquire gil;
    return to_vector(multiply_(to_array(std::move(in)), adjoint).cast<Doubles>());
  }

 private:
  py::handle multiply_;
};

Operand external(Index rows, Index cols, bool complex, bool single, const py::object& multiply) {
  return {[outline = Outline{rows, cols, complex, single},
           handle = py::handle(multiply)](Preparation preparation) {
            auto op = std::make_unique<External>(handle);
            outline.describe(*op);
            if (preparation != Preparation::kNone) op->probe_gain();
            return op;
          },
          0, false, multiply};
}

// A loss as a dict. Its arrays are views, whose last axis runs over the rows.
py::dict to_dict(const Loss& loss, Index rows, Index width) {
  py::dict arrays;
  const auto add = [&](const char* name, const double* data, Index components) {
    if (data) arrays[name] = Doubles({components, rows}, data, py::none());
  };
  add("amplitude", loss.amplitude, 1);
  add("data", loss.data, loss.kind == LossKind::kLinear ? width : 1);
  add("weight", loss.weight, 1);
  add("balance", loss.balance, 1);
  add("offset", loss.offset, width);
  add("record", loss.record, width);
  add("modulus", loss.modulus, 1);
  return py::dict(
      "rule"_a = py::make_tuple(int(loss.kind), int(loss.link), int(loss.likelihood),
                                loss.constants[0], loss.constants[1], loss.constants[2]),
      "arrays"_a = arrays);
}

Loss loss_of(const py::object& rule, const py::dict& arrays, Index rows) {
  Loss loss{.stride = rows};
  if (!rule.is_none()) {
    const auto [kind, link, likelihood, c0, c1, c2] =
        rule.cast<std::tuple<int, int, int, double, double, double>>();
    loss = {LossKind(kind), {c0, c1, c2}, Link(link), Likelihood(likelihood)};
    loss.stride = rows;
  }
  const auto find = [&](const char* name) -> double* {
    if (!arrays.contains(name)) return nullptr;
    if (!py::isinstance<Doubles>(arrays[name]))
      throw py::type_error("a loss needs contiguous float64 arrays");
    return const_cast<double*>(arrays[name].cast<Doubles>().data());
  };
  loss.amplitude = find("amplitude");
  loss.data = find("data");
  loss.weight = find("weight");
  loss.balance = find("balance");
  loss.offset = find("offset");
  loss.record = find("record");
  loss.modulus = find("modulus");
  return loss;
}

// Rows that other processes hold: a Python object has each of them run `sweep` below, and adds up.
class Remote final : public Operator {
 public:
  explicit Remote(py::handle shards) : shards_(shards) {}

  void sweep(const Sweep& sweep) const override {
    const py::gil_scoped_acquire gil;
    const Index size = sweep.rank * length();
    for (Column& column : sweep.columns) {
      const py::object x = column.x ? py::object(Doubles(size, column.x)) : py::none();
      const auto [gradient, value, misfit] =
          shards_
              .attr("sweep")("x"_a = x, "rank"_a = sweep.rank, "gain"_a = gain,
                             "adjoint"_a = column.out != nullptr,
                             **to_dict(column.loss, rows, sweep.rank * parts()))
              .cast<std::tuple<Doubles, double, double>>();
      if (column.out) Vector::Map(column.out, size) += column.step * to_vector(gradient);
      column.sums = {value, misfit};
    }
  }

  void survey() {
    const py::gil_scoped_acquire gil;
    const auto norms = shards_.attr("row_norms")().cast<Doubles>();
    Buffer<RowSize> sizes(rows);
    for (Index i = 0; i < rows; ++i) sizes[i] = {norms.at(i), 1};
    adopt_row_sizes(*this, sizes);
  }

 private:
  py::handle shards_;
};

Operand remote(Index rows, Index cols, bool complex, bool single, const py::object& shards) {
  return {[outline = Outline{rows, cols, complex, single},
           handle = py::handle(shards)](Preparation preparation) {
            auto op = std::make_unique<Remote>(handle);
            outline.describe(*op);
            if (preparation != Preparation::kNone) op->survey();
            return op;
          },
          0, false, shards};
}

py::tuple sweep_once(const Operand& operand, const MaybeDoubles& x, Index rank, double gain,
                     bool adjoint, const py::object& rule, const py::dict& arrays,
                     const Settings& settings) {
  const std::unique_ptr<Operator> op = operand.build(Preparation::kNone);
  op->gain = gain;
  Vector gradient = Vector::Zero(adjoint ? rank * op->length() : 0);
  Column column{data_of(x), adjoint ? gradient.data() : nullptr, loss_of(rule, arrays, op->rows)};
  Session(settings).run(operand.work * rank / 4, [&] { op->sweep({{&column, 1}, rank}); });
  return py::make_tuple(to_array(std::move(gradient)), column.sums.value, column.sums.misfit);
}

Doubles row_norms(const Operand& operand, const Settings& settings) {
  Vector norms;
  Session(settings).run(operand.work, [&] {
    const auto op = operand.prepared(false);
    norms = Vector::Map(op->row_energy.data(), op->rows).cwiseSqrt() / op->gain;
  });
  return to_array(std::move(norms));
}

}  // namespace

void bind_operands(py::module_& module) {
  py::register_exception<NotFinite>(module, "NotFinite", PyExc_ValueError);
  py::class_<Operand>(module, "Operand");
  module.def("dense", dense);
  module.def("first_row_is_full", first_row_is_full);
  module.def("sparse", sparse);
  module.def("external", external);
  module.def("remote", remote);
  module.def("sweep", sweep_once);
  module.def("row_norms", row_norms);
}

}  // namespace ff
