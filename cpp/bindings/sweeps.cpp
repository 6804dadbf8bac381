// Single sweeps over an operand, and the operand whose sweeps are run by other processes.
#include "bindings/common.hpp"
#include "bindings/interpreter.hpp"
#include "operators/row_operator.hpp"

namespace ff {
namespace {

using namespace py::literals;

// A `Loss` that owns its arrays, so that it can be cut by rows and pickled. Each array has a line
// for each of its components, and an entry in that for each row.
struct OwnedLoss {
  LossKind kind = LossKind::kLinear;
  std::array<double, 3> constants = {};
  Link link = Link::kIdentity;
  Likelihood likelihood = Likelihood::kGaussian;
  MaybeDoubles amplitude = {}, data = {}, weight = {}, balance = {}, offset = {};
  bool record = false, modulus = false;  // whether these are asked for

  // Such a loss has data for each component, and no amplitudes.
  bool separable() const { return kind == LossKind::kLinear || kind == LossKind::kSingleIndex; }
};

struct SweepResult {
  Doubles gradient;  // empty without the adjoint
  double value = 0, misfit = 0;
  MaybeDoubles record = {}, modulus = {};
};

MaybeDoubles copy_of(const double* source, Index components, Index rows, Index stride) {
  if (!source) return std::nullopt;
  Doubles copy({components, rows});
  for (Index c = 0; c < components; ++c)
    std::copy_n(source + c * stride, rows, copy.mutable_data() + c * rows);
  return copy;
}

OwnedLoss own(const Loss& loss, Index rows, Index width) {
  OwnedLoss owned{loss.kind, std::to_array(loss.constants), loss.link, loss.likelihood};
  owned.amplitude = copy_of(loss.amplitude, 1, rows, loss.stride);
  owned.data = copy_of(loss.data, owned.separable() ? width : 1, rows, loss.stride);
  owned.weight = copy_of(loss.weight, 1, rows, loss.stride);
  owned.balance = copy_of(loss.balance, 1, rows, loss.stride);
  owned.offset = copy_of(loss.offset, width, rows, loss.stride);
  owned.record = loss.record != nullptr;
  owned.modulus = loss.modulus != nullptr && !owned.separable();
  return owned;
}

OwnedLoss for_rows(OwnedLoss loss, Index start, Index stop) {
  for (MaybeDoubles* array :
       {&loss.amplitude, &loss.data, &loss.weight, &loss.balance, &loss.offset}) {
    if (!*array) continue;
    const Doubles whole = **array;
    if (whole.ndim() != 2 || start < 0 || start > stop || stop > whole.shape(1))
      throw py::index_error("these are not rows of the loss");
    *array = copy_of(whole.data() + start, whole.shape(0), stop - start, whole.shape(1));
  }
  return loss;
}

const double* checked(const MaybeDoubles& array, Index size, const char* name) {
  return array ? expect_doubles(*array, size, name).data() : nullptr;
}

// The core's view of the loss, which writes to the arrays of `result`.
Loss view(const OwnedLoss& owned, Index rows, Index width, SweepResult& result) {
  if (!owned.separable() && !owned.amplitude) throw py::value_error("this loss needs amplitudes");
  if (owned.record) result.record = Doubles({width, rows});
  if (owned.modulus) result.modulus = Doubles({Index(1), rows});
  Loss loss;
  loss.kind = owned.kind;
  std::ranges::copy(owned.constants, loss.constants);
  loss.link = owned.link;
  loss.likelihood = owned.likelihood;
  loss.amplitude = checked(owned.amplitude, rows, "amplitude");
  loss.data = checked(owned.data, (owned.separable() ? width : 1) * rows, "data");
  loss.weight = checked(owned.weight, rows, "weight");
  loss.balance = checked(owned.balance, rows, "balance");
  loss.offset = checked(owned.offset, width * rows, "offset");
  loss.record = result.record ? result.record->mutable_data() : nullptr;
  loss.modulus = result.modulus ? result.modulus->mutable_data() : nullptr;
  loss.stride = rows;
  return loss;
}

SweepResult sweep_once(const Operand& operand, const OwnedLoss& loss, const Settings& settings,
                       const MaybeDoubles& x, Index rank, double gain, bool adjoint) {
  if (rank < 1) throw py::value_error("the rank of a sweep is at least 1");
  const std::unique_ptr<Operator> op = operand.build(Preparation::kNone);
  op->gain = gain;
  SweepResult result;
  Vector gradient = Vector::Zero(adjoint ? rank * op->length() : 0);
  Column column{checked(x, rank * op->length(), "x"), adjoint ? gradient.data() : nullptr,
                view(loss, op->rows, rank * op->parts(), result)};
  Session(settings).run(operand.work * rank / 4, [&] { op->sweep({{&column, 1}, rank}); });
  result.gradient = to_array(std::move(gradient));
  result.value = column.sums.value;
  result.misfit = column.sums.misfit;
  return result;
}

Doubles row_norms(const Operand& operand, const Settings& settings) {
  Vector norms;
  Session(settings).run(operand.work, [&] {
    const auto op = operand.prepared(false);
    norms = Vector::Map(op->row_energy.data(), op->rows).cwiseSqrt() / op->gain;
  });
  return to_array(std::move(norms));
}

// Rows that other processes hold, in chunks. `sweep_chunks(loss, x, rank, gain, adjoint)` has each
// chunk swept where it lies, and returns the results in order.
class Remote final : public Operator {
 public:
  Remote(py::handle sweep_chunks, std::vector<Index> heights)
      : sweep_chunks_(sweep_chunks), heights_(std::move(heights)) {
    for (const Index height : heights_) rows += height;
  }

  void sweep(const Sweep& sweep) const override {
    with_python([&] {
      for (Column& column : sweep.columns) {
        const MaybeDoubles x = copy_of(column.x, sweep.rank, length(), length());
        const py::object results =
            call_python(sweep_chunks_, own(column.loss, rows, sweep.rank * parts()), x, sweep.rank,
                        gain, column.out != nullptr);
        add_up(results.cast<std::vector<SweepResult>>(), sweep.rank, column);
      }
    });
  }

  void survey(py::handle find_row_norms) {
    Buffer<RowSize> sizes(rows);
    with_python([&] {
      const Doubles norms = expect_doubles(call_python(find_row_norms), rows, "the row norms");
      for (Index i = 0; i < rows; ++i) sizes[i] = {norms.data()[i], 1};
    });
    adopt_row_sizes(*this, sizes);
  }

 private:
  void add_up(const std::vector<SweepResult>& results, Index rank, Column& column) const {
    if (results.size() != heights_.size())
      throw py::value_error("expected a result for each chunk");
    const Loss& loss = column.loss;
    Vector gradient = Vector::Zero(column.out ? rank * length() : 0);
    column.sums = {};
    Index first = 0;
    for (size_t k = 0; k < results.size(); ++k) {
      const SweepResult& result = results[k];
      const Range range{first, first + heights_[k]};
      gradient += to_vector(expect_doubles(result.gradient, gradient.size(), "a chunk's gradient"));
      column.sums += {result.value, result.misfit};
      if (loss.record) place(result.record, rank * parts(), range, loss.record, loss.stride);
      if (loss.modulus && result.modulus) place(result.modulus, 1, range, loss.modulus, 0);
      first = range.end;
    }
    if (column.out) Vector::Map(column.out, gradient.size()) += column.step * gradient;
  }

  static void place(const MaybeDoubles& part, Index components, Range range, double* whole,
                    Index stride) {
    const double* values = checked(part, components * range.size(), "a chunk's products");
    if (!values) throw py::value_error("a chunk's products are missing");
    for (Index c = 0; c < components; ++c)
      std::copy_n(values + c * range.size(), range.size(), whole + c * stride + range.begin);
  }

  py::handle sweep_chunks_;
  std::vector<Index> heights_;
};

Operand remote(const std::vector<Index>& heights, Index cols, bool complex, bool single,
               const py::function& sweep_chunks, const py::function& find_row_norms) {
  const auto build = [=, sweep = py::handle(sweep_chunks),
                      norms = py::handle(find_row_norms)](Preparation preparation) {
    auto op = std::make_unique<Remote>(sweep, heights);
    op->cols = cols;
    op->complex = complex;
    op->precision = single ? kRounding<float> : kRounding<double>;
    if (preparation != Preparation::kNone) op->survey(norms);
    return op;
  };
  return {.build = build, .may_copy = false, .owner = py::make_tuple(sweep_chunks, find_row_norms)};
}

using LossState = std::tuple<int, std::array<double, 3>, int, int, MaybeDoubles, MaybeDoubles,
                             MaybeDoubles, MaybeDoubles, MaybeDoubles, bool, bool>;

LossState state_of_loss(const OwnedLoss& loss) {
  return {int(loss.kind), loss.constants, int(loss.link), int(loss.likelihood),
          loss.amplitude, loss.data,      loss.weight,    loss.balance,
          loss.offset,    loss.record,    loss.modulus};
}

OwnedLoss loss_from_state(const LossState& state) {
  const auto& [kind, constants, link, likelihood, amplitude, data, weight, balance, offset, record,
               modulus] = state;
  return {LossKind(kind), constants, Link(link), Likelihood(likelihood),
          amplitude,      data,      weight,     balance,
          offset,         record,    modulus};
}

using ResultState = std::tuple<Doubles, double, double, MaybeDoubles, MaybeDoubles>;

ResultState state_of_result(const SweepResult& result) {
  return {result.gradient, result.value, result.misfit, result.record, result.modulus};
}

SweepResult result_from_state(const ResultState& state) {
  const auto& [gradient, value, misfit, record, modulus] = state;
  return {gradient, value, misfit, record, modulus};
}

}  // namespace

void bind_sweeps(py::module_& module) {
  const auto linear = [](const MaybeDoubles& weight, const MaybeDoubles& offset, bool record) {
    return OwnedLoss{.weight = weight, .offset = offset, .record = record};
  };
  py::class_<OwnedLoss>(module, "Loss")
      .def(py::init(linear), py::kw_only(), "weight"_a = py::none(), "offset"_a = py::none(),
           "record"_a = false, "sum(weight * |A x + offset|^2) / 2. The core makes the others.")
      .def("for_rows", for_rows, "start"_a, "stop"_a)
      .def(py::pickle(&state_of_loss, &loss_from_state));
  py::class_<SweepResult>(module, "SweepResult")
      .def_readonly("gradient", &SweepResult::gradient)
      .def_readonly("value", &SweepResult::value)
      .def_readonly("misfit", &SweepResult::misfit)
      .def_readonly("record", &SweepResult::record)
      .def(py::pickle(&state_of_result, &result_from_state));
  module.def("sweep", sweep_once, "operand"_a, "loss"_a, "settings"_a, py::kw_only(),
             "x"_a = py::none(), "rank"_a = 1, "gain"_a = 1.0, "adjoint"_a = true);
  module.def("row_norms", row_norms, "operand"_a, "settings"_a);
  module.def("remote", remote, py::kw_only(), "heights"_a, "cols"_a, "complex"_a, "single"_a,
             "sweep_chunks"_a, "find_row_norms"_a);
}

}  // namespace ff
