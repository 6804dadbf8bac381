// The bounds of a completion's estimates.
#include "problems/bounds/bounds.hpp"

#include "bindings/matrices.hpp"
#include "data/for_each_entry.hpp"

namespace ff {
namespace {

// The cells that a fit set aside, as the row starts and the sorted columns of a CSR array.
struct SetAside {
  Array<std::int64_t> starts;
  Array<std::int32_t> columns;
};

std::array<Index, 2> shape_of(const Observations& data) {
  if (data.matrix) return {data.matrix->rows, data.matrix->cols};
  return {data.triplets.rows, data.triplets.cols};
}

// Calls body(row, col, value) for the entries of a real matrix that were not set aside.
template <class Body>
void for_each_kept(const Observations& data, const std::optional<SetAside>& aside,
                   const Settings& settings, const Body& body) {
  if (aside && aside->starts.size() != shape_of(data)[0] + 1) {
    throw py::value_error("the cells set aside are not of the data's shape");
  }
  const std::int64_t* starts = aside ? aside->starts.data() : nullptr;
  const std::int32_t* columns = aside ? aside->columns.data() : nullptr;
  const auto visit = [&](Index row, Index col, const auto* value) {
    if (starts && std::binary_search(columns + starts[row], columns + starts[row + 1], col)) return;
    body(row, col, double(*value));
  };
  Session(settings).run(0, [&] {
    const MatrixView* observed = data.observed ? &*data.observed : nullptr;
    with_storage(data.matrix ? data.matrix->storage : data.triplets.storage, [&]<class S>(S) {
      if (data.matrix) {
        for_each_entry<S, 1>(*data.matrix, observed, visit);
      } else if (data.triplets.wide_indices) {
        for_each_entry<S, 1, std::int64_t>(data.triplets, visit);
      } else {
        for_each_entry<S, 1, std::int32_t>(data.triplets, visit);
      }
    });
  });
}

Bounds evident_bounds(const Observations& data, const std::optional<SetAside>& aside, Index entries,
                      Index rank, const Doubles& noise, const Settings& settings) {
  const auto [rows, cols] = shape_of(data);
  if (noise.size() != cols) throw py::value_error("expected a noise for each column");
  RangeSurvey survey({rows, cols, entries, rank, to_vector(noise)});
  if (!survey.is_of_exact_fit()) {
    for_each_kept(data, aside, settings,
                  [&](Index, Index col, double value) { survey.add(col, value); });
  }
  return survey.evident_bounds();
}

Array<bool> rows_beyond(const Observations& data, const std::optional<SetAside>& aside, double low,
                        double high, const Settings& settings) {
  Array<bool> result(shape_of(data)[0]);
  bool* beyond = result.mutable_data();
  std::fill_n(beyond, result.size(), false);
  for_each_kept(data, aside, settings, [&](Index row, Index, double value) {
    beyond[row] |= value < low || value > high;
  });
  return result;
}

}  // namespace

void bind_bounds(py::module_& module) {
  using namespace py::literals;
  py::class_<SetAside>(module, "SetAside")
      .def(py::init<Array<std::int64_t>, Array<std::int32_t>>(), "starts"_a, "columns"_a);
  py::class_<Bounds>(module, "Bounds")
      .def_property_readonly("low", array_view(&Bounds::low))
      .def_property_readonly("high", array_view(&Bounds::high));
  module.def("evident_bounds", evident_bounds, "data"_a, "aside"_a, "entries"_a, "rank"_a,
             "noise"_a, "settings"_a);
  module.def("rows_beyond", rows_beyond, "data"_a, "aside"_a, "low"_a, "high"_a, "settings"_a);
}

}  // namespace ff
