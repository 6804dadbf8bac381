// Matrix completion, its error bars and its new rows.
#include "bindings/matrices.hpp"
#include "problems/completion/complete.hpp"
#include "problems/completion/sampled_gradient.hpp"

namespace ff {
namespace {

using namespace py::literals;

// Shows a vector, or a matrix with a row for each of its columns, as an array that keeps the struct
// alive. Assigning copies.
template <class Owner, class Base, class Values>
void def_array(py::class_<Owner>& owner, const char* name, Values Base::* member) {
  using T = Values::Scalar;
  constexpr bool kIsVector = Values::ColsAtCompileTime == 1;
  const auto get = [member](const Owner& self) {
    const Values& values = self.*member;
    std::vector<Index> shape{values.rows()};
    if (!kIsVector) shape.insert(shape.begin(), values.cols());
    return Array<T>(shape, values.data(), py::cast(&self, py::return_value_policy::reference));
  };
  const auto set = [member](Owner& self, const Array<T>& array) {
    if (array.ndim() != (kIsVector ? 1 : 2)) throw py::value_error("wrong number of axes");
    self.*member =
        Values::Map(array.data(), array.shape(array.ndim() - 1), kIsVector ? 1 : array.shape(0));
  };
  owner.def_property(name, get, set);
}

// The places of the entries that were fitted, by row, and of those that were set aside.
struct Cells {
  Array<std::int64_t> starts;
  Array<std::int32_t> columns;
  Array<Index> rejected_rows;
  Array<Index> rejected_cols;

  Cells(Lines& rows, const std::vector<WildCell>& rejected)
      : rejected_rows(std::ssize(rejected)), rejected_cols(std::ssize(rejected)) {
    const Index entries = rows.entries();
    starts = surrender(std::move(rows.starts), rows.count + 1);
    columns = surrender(std::move(rows.others), entries);
    for (Index k = 0; k < std::ssize(rejected); ++k) {
      rejected_rows.mutable_at(k) = rejected[k].row;
      rejected_cols.mutable_at(k) = rejected[k].col;
    }
  }
};

struct Completed {
  MatrixResult result;
  Beliefs beliefs;
  Cells cells;
};

struct FoldedIn {
  Factors factors;
  FittedSide rows;
  double residual;
  Cells cells;
};

// From an array with a row for each line.
Matrix features_from(const std::optional<Doubles>& features) {
  if (!features) return {};
  if (features->ndim() != 2) throw py::value_error("wrong number of axes");
  return Matrix::Map(features->data(), features->shape(1), features->shape(0)).transpose();
}

Completed complete_matrix(const Observations& observations, MatrixRequest request,
                          const std::optional<Doubles>& row_features,
                          const std::optional<Doubles>& col_features, const Settings& settings) {
  const Covariates covariates{features_from(row_features), features_from(col_features)};
  Session session(settings);
  request.controls = session.controls();
  Samples samples;
  CompletionResult found;
  session.run(40 * observations.count(), [&] {
    samples = observations.collect();
    found = complete(samples, request, covariates);
  });
  return {{std::move(found.report), std::move(found.factors), found.noise},
          std::move(found.beliefs),
          Cells(samples.rows, found.rejected)};
}

FoldedIn fold_rows_in(const Observations& observations, const Beliefs& beliefs,
                      const Factors& columns, const std::optional<Doubles>& row_features,
                      const Settings& settings) {
  const Matrix features = features_from(row_features);
  Samples samples;
  NewRows found;
  Session(settings).run(40 * observations.count(), [&] {
    samples = observations.collect();
    found = fold_in(samples, beliefs, columns, features);
  });
  return {std::move(found.factors), std::move(found.beliefs), found.residual,
          Cells(samples.rows, found.rejected)};
}

ErrorBars error_bars_at(const Beliefs& beliefs, const Array<Index>& rows, const Array<Index>& cols,
                        const Settings& settings) {
  ErrorBars bars;
  Session(settings).run(100.0 * rows.size(),
                        [&] { bars = error_bars(beliefs, rows.data(), cols.data(), rows.size()); });
  return bars;
}

Beliefs around(const Factors& factors, double noise_std, double share, const Settings& settings) {
  Beliefs beliefs;
  Session(settings).run(0, [&] { beliefs = beliefs_around(factors, noise_std, share); });
  return beliefs;
}

Doubles gradient_at(const Doubles& u, const Doubles& v, const Array<std::int64_t>& starts,
                    const Array<std::int32_t>& columns, const py::array& values,
                    const Settings& settings) {
  const SparseRows entries{starts.data(), columns.data(), values.data(), starts.size() - 1,
                           values.dtype().kind() == 'c'};
  const Storage storage = storage_of(values);
  const Matrix own = to_matrix(u);
  const Matrix other = to_matrix(v);
  Matrix gradient;
  Session(settings).run(16.0 * values.size(),
                        [&] { sampled_gradient(entries, storage, own, other, false, gradient); });
  return to_array(gradient);
}

void bind_trend(py::module_& module) {
  py::class_<Trend> trend(module, "Trend");
  trend.def(py::init<>());
  def_array(trend, "centre", &Trend::centre);
  def_array(trend, "scale", &Trend::scale);
  def_array(trend, "slopes", &Trend::slopes);
  def_array(trend, "doubt", &Trend::doubt);
  def_array(trend, "explained", &Trend::explained);
  def_array(trend, "leverage_root", &Trend::leverage_root);
  def_array(trend, "importance", &Trend::importance);
  def_array(trend, "leverage", &Trend::leverage);
  def_array(trend, "unknown", &Trend::unknown);
}

void bind_beliefs(py::module_& module) {
  py::class_<FittedSide> side(module, "Side");
  side.def_readwrite("uses_offset", &FittedSide::uses_offset)
      .def_readwrite("trend", &FittedSide::trend)
      .def_readwrite("draws_are_responses", &FittedSide::draws_are_responses)
      .def_readwrite("stranger_scale", &FittedSide::stranger_scale)
      .def_readwrite("stranger_variance", &FittedSide::stranger_variance)
      .def_readwrite("has_own_centre", &FittedSide::has_own_centre)
      .def_readwrite("has_own_scale", &FittedSide::has_own_scale)
      .def_readwrite("has_own_inflation", &FittedSide::has_own_inflation)
      .def_property(
          "level_mean", [](const FittedSide& self) { return self.levels.mean; },
          [](FittedSide& self, double value) { self.levels.mean = value; })
      .def_property(
          "level_spread", [](const FittedSide& self) { return self.levels.spread; },
          [](FittedSide& self, double value) { self.levels.spread = value; });
  def_array(side, "means", &FittedSide::means);
  def_array(side, "covariances", &FittedSide::covariances);
  def_array(side, "weights", &FittedSide::weights);
  def_array(side, "prior_mean", &FittedSide::prior_mean);
  def_array(side, "prior_covariance", &FittedSide::prior_covariance);
  def_array(side, "counts", &FittedSide::counts);
  def_array(side, "scale", &FittedSide::scale);
  def_array(side, "centre", &FittedSide::centre);
  def_array(side, "inflation", &FittedSide::inflation);
  def_array(side, "extra_variance", &FittedSide::extra_variance);
  def_array(side, "draws", &FittedSide::draws);
  def_array(side, "stranger_centre", &FittedSide::stranger_centre);
  def_array(side, "starts", &FittedSide::starts);
  def_array(side, "others", &FittedSide::others);

  py::class_<Fences> fences(module, "Fences");
  def_array(fences, "centre", &Fences::centre);
  def_array(fences, "radius", &Fences::radius);

  py::class_<Beliefs>(module, "Beliefs")
      .def(py::init<>())
      .def_readonly("rows", &Beliefs::rows)
      .def_readonly("cols", &Beliefs::cols)
      .def_readonly("fences", &Beliefs::fences)
      .def_readwrite("noise", &Beliefs::noise)
      .def_readwrite("unseen_variance", &Beliefs::unseen_variance);
  py::class_<ErrorBars>(module, "ErrorBars")
      .def_property_readonly("estimate", array_view(&ErrorBars::estimate))
      .def_property_readonly("measurement", array_view(&ErrorBars::measurement));
}

}  // namespace

void bind_completion(py::module_& module) {
  bind_trend(module);
  bind_beliefs(module);
  py::class_<Cells>(module, "Cells")
      .def_readonly("starts", &Cells::starts)
      .def_readonly("columns", &Cells::columns)
      .def_readonly("rejected_rows", &Cells::rejected_rows)
      .def_readonly("rejected_cols", &Cells::rejected_cols);
  py::class_<Completed>(module, "Completed")
      .def_readonly("result", &Completed::result)
      .def_readonly("beliefs", &Completed::beliefs)
      .def_readonly("cells", &Completed::cells);
  py::class_<FoldedIn>(module, "FoldedIn")
      .def_readonly("factors", &FoldedIn::factors)
      .def_readonly("rows", &FoldedIn::rows)
      .def_readonly("residual", &FoldedIn::residual)
      .def_readonly("cells", &FoldedIn::cells);
  module.def("complete", complete_matrix, "observations"_a, "request"_a, "row_features"_a,
             "col_features"_a, "settings"_a);
  module.def("fold_in", fold_rows_in, "observations"_a, "beliefs"_a, "columns"_a, "row_features"_a,
             "settings"_a);
  module.def("error_bars", error_bars_at, "beliefs"_a, "rows"_a, "cols"_a, "settings"_a);
  module.def("beliefs_around", around, "factors"_a, "noise_std"_a, "share"_a, "settings"_a);
  module.def("sampled_gradient", gradient_at, "own"_a, "other"_a, "starts"_a, "columns"_a,
             "values"_a, "settings"_a);
}

}  // namespace ff
