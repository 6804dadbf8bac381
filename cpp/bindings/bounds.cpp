// The bounds of a completion's estimates.
#include "problems/bounds/bounds.hpp"

#include "bindings/matrices.hpp"

namespace ff {
namespace {

// The cells that a fit set aside, as the row starts and the sorted columns of a CSR array.
struct SetAside {
  Array<std::int64_t> starts;
  Array<std::int32_t> columns;
};

KeptEntries kept_entries(const Observations& data, const std::optional<SetAside>& aside) {
  KeptEntries kept{data.matrix ? &*data.matrix : nullptr, data.observed ? &*data.observed : nullptr,
                   data.triplets};
  if (!aside) return kept;
  if (aside->starts.size() != kept.rows() + 1)
    throw py::value_error("expected a start for each row");
  kept.aside_starts = aside->starts.data();
  kept.aside_columns = aside->columns.data();
  return kept;
}

Bounds find_bounds(const Observations& data, const std::optional<SetAside>& aside, Index entries,
                   Index rank, const Doubles& noise, const Settings& settings) {
  const KeptEntries kept = kept_entries(data, aside);
  if (noise.size() != kept.cols()) throw py::value_error("expected a noise for each column");
  const FitSummary fit{entries, rank, to_vector(noise)};
  Bounds bounds;
  Session(settings).run(0, [&] { bounds = evident_bounds(kept, fit); });
  return bounds;
}

Array<bool> rows_beyond(const Observations& data, const std::optional<SetAside>& aside, double low,
                        double high, const Settings& settings) {
  const KeptEntries kept = kept_entries(data, aside);
  Array<bool> result(kept.rows());
  bool* marks = result.mutable_data();
  Session(settings).run(0, [&] { mark_rows_beyond(kept, low, high, marks); });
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
  module.def("evident_bounds", find_bounds, "data"_a, "aside"_a, "entries"_a, "rank"_a, "noise"_a,
             "settings"_a);
  module.def("rows_beyond", rows_beyond, "data"_a, "aside"_a, "low"_a, "high"_a, "settings"_a);
}

}  // namespace ff
