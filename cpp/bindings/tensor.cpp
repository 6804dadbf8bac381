// Tensor completion, and queries on its fits.
#include "problems/tensor/tensor.hpp"

#include "bindings/matrices.hpp"

namespace ff {
namespace {

using Shape = std::vector<Index>;

// Cells as Python lists them: a row of indices for each axis.
class ListedCells {
 public:
  ListedCells(const Shape& sizes, const Array<Index>& indices)
      : shape(sizes), indices_(indices.data()) {
    if (indices.ndim() != 2 || indices.shape(0) != shape.axes()) {
      throw py::value_error("expected a row of indices for each axis");
    }
    count = indices.shape(1);
  }

  Buffer<std::int32_t> slices() const { return shape.slices_of(indices_, count); }

  TensorShape shape;
  Index count;

 private:
  const Index* indices_;
};

struct TensorAnswer {
  Report report;
  PowerTransform transform;
  double noise, noise_std, unseen_variance;
  Doubles held_out_errors, held_out_variances;
  Array<Index> held_out_cells, rejected_cells;
  // The outer products have a row for each slice.
  MaybeDoubles factors = {}, covariances = {};
  // The separable field.
  MaybeDoubles dense = {};
  std::vector<Doubles> axis_covariances = {};
};

constexpr double kWorkForAnEntry = 100;

Array<Index> indices_of(const Cells& cells) {
  Array<Index> indices({cells.shape->axes(), cells.count});
  for (Index e = 0; e < cells.count; ++e) {
    for (Index axis = 0; axis < cells.shape->axes(); ++axis) {
      indices.mutable_at(axis, e) = cells[e][axis] - cells.shape->first_slice(axis);
    }
  }
  return indices;
}

TensorAnswer complete(const Shape& sizes, const Array<Index>& indices, const Doubles& values,
                      bool is_single, std::optional<Index> rank, const Settings& settings) {
  const ListedCells listed(sizes, indices);
  if (values.size() != listed.count) throw py::value_error("expected a value for each cell");
  TensorEntries entries{
      listed.shape, {}, to_vector(values), is_single ? kRounding<float> : kRounding<double>};
  Session session(settings);
  TensorResult result;
  session.run(kWorkForAnEntry * listed.count, [&] {
    entries.slices = listed.slices();
    result = complete_tensor(entries, rank, session.controls());
  });

  const Index kept = entries.values.size();
  const Cells held_out = entries.cells().part({kept - result.held_out_errors.size(), kept});
  TensorAnswer answer{result.report,
                      result.transform,
                      result.noise,
                      result.noise_std,
                      result.unseen_variance,
                      to_array(std::move(result.held_out_errors)),
                      to_array(std::move(result.held_out_variances)),
                      indices_of(held_out),
                      indices_of({&listed.shape, result.rejected.data(), listed.count - kept})};
  if (result.outer) {
    answer.factors = to_array(Matrix(result.outer->factors.topRows(result.outer->rank)));
    answer.covariances = to_array(result.outer->covariances);
  } else {
    answer.dense = to_array(std::move(result.dense));
    for (const Matrix& own : result.prior->covariances)
      answer.axis_covariances.push_back(to_array(own));
  }
  return answer;
}

// The values of a sum of outer products; or with `covariances`, their variances.
Doubles outer_products_at(const Shape& sizes, const Array<Index>& indices, const Doubles& factors,
                          const MaybeDoubles& covariances, const Settings& settings) {
  const ListedCells listed(sizes, indices);
  const auto by_slice = [&](const Doubles& array) {
    if (array.ndim() != 2 || array.shape(0) != listed.shape.slices()) {
      throw py::value_error("expected a row for each slice");
    }
    return to_matrix(array);
  };
  OuterBeliefs beliefs{0, by_slice(factors), covariances ? by_slice(*covariances) : Matrix()};
  beliefs.rank = beliefs.factors.rows();
  if (covariances && beliefs.covariances.rows() != triangle(beliefs.rank)) {
    throw py::value_error("expected a packed covariance for each slice");
  }
  beliefs.factors.conservativeResizeLike(
      Matrix::Zero(OuterBeliefs::padded(beliefs.rank), listed.shape.slices()));
  Vector result;
  Session(settings).run(8.0 * listed.count * beliefs.rank, [&] {
    const Buffer<std::int32_t> slices = listed.slices();
    const Cells cells{&listed.shape, slices.data(), listed.count};
    result = covariances ? beliefs.variances(cells) : beliefs.values(cells);
  });
  return to_array(std::move(result));
}

Doubles field_variances(const Shape& sizes, const Array<Index>& seen,
                        const std::vector<Doubles>& covariances, double noise,
                        const Settings& settings) {
  const ListedCells listed(sizes, seen);
  SeparablePrior prior{{}, noise};
  for (const Doubles& own : covariances) prior.covariances.push_back(to_matrix(own));
  Random random(settings.seed);
  Vector result;
  Session(settings).run(kWorkForAnEntry * listed.shape.cells(), [&] {
    const Buffer<std::int32_t> slices = listed.slices();
    result = separable_variances({&listed.shape, slices.data(), listed.count}, prior, random);
  });
  return to_array(std::move(result));
}

Shape field_axes(const Shape& sizes) {
  const TensorShape shape(sizes);
  return Grid(shape).sizes();
}

}  // namespace

void bind_tensor(py::module_& module) {
  using namespace py::literals;
  py::class_<PowerTransform>(module, "PowerTransform")
      .def(py::init<double, double, double, bool>(), "power"_a, "unit"_a, "shift"_a,
           "nonnegative"_a)
      .def_readonly("power", &PowerTransform::power)
      .def_readonly("unit", &PowerTransform::unit)
      .def_readonly("shift", &PowerTransform::shift)
      .def_readonly("nonnegative", &PowerTransform::nonnegative)
      .def(
          "inverse",
          [](const PowerTransform& self, const Doubles& modelled) {
            return to_array(self.inverse(Vector::Map(modelled.data(), modelled.size())));
          },
          "modelled"_a);
  py::class_<TensorAnswer>(module, "TensorAnswer")
      .def_readonly("report", &TensorAnswer::report)
      .def_readonly("transform", &TensorAnswer::transform)
      .def_readonly("noise", &TensorAnswer::noise)
      .def_readonly("noise_std", &TensorAnswer::noise_std)
      .def_readonly("unseen_variance", &TensorAnswer::unseen_variance)
      .def_readonly("rejected_cells", &TensorAnswer::rejected_cells)
      .def_readonly("held_out_errors", &TensorAnswer::held_out_errors)
      .def_readonly("held_out_variances", &TensorAnswer::held_out_variances)
      .def_readonly("held_out_cells", &TensorAnswer::held_out_cells)
      .def_readonly("factors", &TensorAnswer::factors)
      .def_readonly("covariances", &TensorAnswer::covariances)
      .def_readonly("dense", &TensorAnswer::dense)
      .def_readonly("axis_covariances", &TensorAnswer::axis_covariances);
  module.def("complete_tensor", complete, "shape"_a, "indices"_a, "values"_a, "is_single"_a,
             "rank"_a, "settings"_a);
  module.def("outer_products_at", outer_products_at, "shape"_a, "indices"_a, "factors"_a,
             "covariances"_a, "settings"_a);
  module.def("field_axes", field_axes, "shape"_a);
  module.def("field_variances", field_variances, "shape"_a, "seen"_a, "covariances"_a, "noise"_a,
             "settings"_a);
}

}  // namespace ff
