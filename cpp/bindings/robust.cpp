// Robust PCA.
#include "problems/robust/robust.hpp"

#include "bindings/residuals.hpp"

namespace ff {
namespace {

constexpr double kWorkPerEntry = 4;

RobustResult separate_matrix(const ResidualSource& source, const MatrixRequest& matrix, bool video,
                             const Settings& settings) {
  Session session(settings);
  RobustRequest request{matrix, video};
  request.controls = session.controls();
  RobustResult result;
  session.run(kWorkPerEntry * source.entries, [&] { result = separate(*source.build(), request); });
  return result;
}

RobustResult fold_in(const ResidualSource& source, const Factors& fit,
                     const std::variant<LowRankModel, TableModel>& model,
                     const Settings& settings) {
  RobustResult result;
  Session(settings).run(kWorkPerEntry * source.entries, [&] {
    const std::unique_ptr<Residuals> data = source.build();
    if (data->transposed || data->complex != fit.complex || data->cols != fit.cols * fit.parts()) {
      throw std::invalid_argument("the new rows do not match the fit");
    }
    if (const auto* table = std::get_if<TableModel>(&model)) {
      result = separate_new_rows(*data, fit, *table);
    } else {
      result = separate_new_rows(*data, fit, std::get<LowRankModel>(model), settings.tol);
    }
  });
  return result;
}

void threshold(const py::array& matrix, double fraction, py::array& out, const Settings& settings) {
  const MatrixView view = view_of(matrix);
  void* target = out.mutable_data();
  Session(settings).run(kWorkPerEntry * matrix.size(),
                        [&] { hard_threshold(view, fraction, target); });
}

// Getters. A fit keeps the list of outliers without a copy, and all else as copies.

template <class T>
auto taken(std::vector<T> Outliers::* member) {
  return [member](Outliers& outliers) {
    const Index size = std::ssize(outliers.*member);
    return surrender(std::exchange(outliers.*member, {}), size);
  };
}

template <class Owner, class Numbers>
auto copied(Numbers Owner::* member) {
  return [member](const Owner& owner) { return to_array(owner.*member); };
}

LowRankModel low_rank_model(const Doubles& col_gain, const Doubles& col_limits,
                            double widest_row_limit, double size, bool rows_differ_in_units,
                            const Doubles& left_metric) {
  return {to_vector(col_gain),  to_vector(col_limits), widest_row_limit, size,
          rows_differ_in_units, to_matrix(left_metric)};
}

TableModel table_model(const Doubles& centre, const Doubles& scale, const Doubles& covariance) {
  return {to_vector(centre), to_vector(scale), to_matrix(covariance)};
}

}  // namespace

void bind_robust(py::module_& module) {
  using namespace py::literals;
  bind_residuals(module);
  py::class_<Outliers>(module, "Outliers")
      .def("take_starts", taken(&Outliers::starts))
      .def("take_columns", taken(&Outliers::columns))
      .def("take_values", taken(&Outliers::values));
  py::class_<SplitBars>(module, "SplitBars")
      .def_property_readonly("rows", copied(&SplitBars::rows))
      .def_property_readonly("cols", copied(&SplitBars::cols));
  py::class_<LowRankModel>(module, "LowRankModel")
      .def(py::init(&low_rank_model), "col_gain"_a, "col_limits"_a, "widest_row_limit"_a, "size"_a,
           "rows_differ_in_units"_a, "left_metric"_a)
      .def_property_readonly("col_gain", copied(&LowRankModel::col_gain))
      .def_property_readonly("col_limits", copied(&LowRankModel::col_limits))
      .def_readonly("widest_row_limit", &LowRankModel::widest_row_limit)
      .def_readonly("size", &LowRankModel::size)
      .def_readonly("rows_differ_in_units", &LowRankModel::rows_differ_in_units)
      .def_property_readonly("left_metric", copied(&LowRankModel::left_metric));
  py::class_<TableModel>(module, "TableModel")
      .def(py::init(&table_model), "centre"_a, "scale"_a, "covariance"_a)
      .def_property_readonly("centre", copied(&TableModel::centre))
      .def_property_readonly("scale", copied(&TableModel::scale))
      .def_property_readonly("covariance", copied(&TableModel::covariance));
  py::class_<RobustResult, MatrixResult>(module, "RobustResult")
      .def_readonly("outliers", &RobustResult::outliers)
      .def_readonly("bars", &RobustResult::bars)
      .def_property_readonly("col_noise", copied(&RobustResult::col_noise))
      .def_readonly("has_gaps", &RobustResult::has_gaps)
      .def_readonly("model", &RobustResult::model);
  module.def("separate", separate_matrix, "source"_a, "request"_a, "video"_a, "settings"_a);
  module.def("separate_new_rows", fold_in, "source"_a, "fit"_a, "model"_a, "settings"_a);
  module.def("hard_threshold", threshold, "matrix"_a, "fraction"_a, "out"_a, "settings"_a);
}

}  // namespace ff
