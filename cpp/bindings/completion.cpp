// Matrix completion, its error bars and its new rows.
#include "problems/completion/completion.hpp"

#include "bindings/matrices.hpp"
#include "problems/completion/sampled_gradient.hpp"

namespace ff {
namespace {

using namespace py::literals;

py::dict to_dict(Side& side) {
  const auto held = [](Matrix& m) {
    const Index rows = m.rows(), cols = m.cols();
    return surrender(std::move(m), rows * cols).reshape({cols, rows});
  };
  return py::dict("uses_offset"_a = side.uses_offset, "means"_a = held(side.means),
                  "covariances"_a = held(side.covariances), "weights"_a = to_array(side.weights),
                  "prior_mean"_a = to_array(side.prior_mean),
                  "prior_covariance"_a = to_array(side.prior_covariance));
}

Side side_of(const py::object& beliefs) {
  Side side;
  side.uses_offset = beliefs.attr("uses_offset").cast<bool>();
  side.means = to_matrix(beliefs.attr("means").cast<Doubles>());
  side.covariances = to_matrix(beliefs.attr("covariances").cast<Doubles>());
  side.weights = to_vector(beliefs.attr("weights").cast<Doubles>());
  side.prior_mean = to_vector(beliefs.attr("prior_mean").cast<Doubles>());
  side.prior_covariance = to_matrix(beliefs.attr("prior_covariance").cast<Doubles>());
  return side;
}

Layout layout_of(const Side& rows, const Side& cols, Index parts) {
  const bool has_offset = rows.uses_offset || cols.uses_offset;
  return {cols.means.rows() / parts - has_offset, parts, has_offset};
}

py::tuple pattern_of(Lines& rows) {
  const Index count = rows.count, entries = rows.entries();
  return py::make_tuple(surrender(std::move(rows.starts), count + 1),
                        surrender(std::move(rows.others), entries));
}

py::dict complete_matrix(const Observations& observations, MatrixRequest request,
                         const Settings& settings) {
  Session session(settings);
  request.controls = session.controls();
  Samples samples;
  CompletionResult result;
  session.run(40 * observations.count(), [&] {
    samples = observations.collect();
    result = complete(samples, request);
  });
  py::dict answer("result"_a = MatrixResult(std::move(result)));
  answer["rows"] = to_dict(result.rows);
  answer["cols"] = to_dict(result.cols);
  answer["beliefs"] =
      py::dict("noise"_a = result.stored_noise, "unseen_variance"_a = result.unseen_variance,
               "scale"_a = to_array(result.scale), "centre"_a = to_array(result.centre));
  answer["seen"] = pattern_of(samples.rows);
  return answer;
}

// Beliefs about new rows, with the columns held fixed; their pattern; and their relative misfit.
py::tuple fold_in(const Observations& observations, const py::object& beliefs,
                  bool with_covariances, const Settings& settings) {
  Side rows = side_of(beliefs.attr("rows")), cols = side_of(beliefs.attr("cols"));
  rows.keeps_covariances = with_covariances;
  const Vector scale = to_vector(beliefs.attr("scale").cast<Doubles>());
  const Matrix centre = to_matrix(beliefs.attr("centre").cast<Doubles>());
  const double noise = beliefs.attr("noise").cast<double>();
  Samples samples;
  double residual = 0;
  Session(settings).run(40 * observations.count(), [&] {
    samples = observations.collect();
    residual = regress_new_rows(samples, layout_of(rows, cols, centre.rows()), rows, cols, scale,
                                centre, noise);
  });
  return py::make_tuple(to_dict(rows), pattern_of(samples.rows), residual);
}

Doubles variances(const py::object& row_beliefs, const py::object& col_beliefs, Index parts,
                  const Array<Index>& i, const Array<Index>& j, const Settings& settings) {
  const Side rows = side_of(row_beliefs), cols = side_of(col_beliefs);
  Vector result(i.size());
  Session(settings).run(100.0 * i.size(), [&] {
    entry_variances(layout_of(rows, cols, parts), rows, cols, i.data(), j.data(), result.size(),
                    result.data());
  });
  return to_array(std::move(result));
}

Doubles gradient_at(const Doubles& u, const Doubles& v, const Array<std::int64_t>& starts,
                    const Array<std::int32_t>& columns, const py::array& values,
                    const Settings& settings) {
  const SparseRows entries{starts.data(), columns.data(), values.data(), starts.size() - 1,
                           values.dtype().kind() == 'c'};
  const Storage storage = storage_of(values);
  const Matrix own = to_matrix(u), other = to_matrix(v);
  Matrix gradient;
  Session(settings).run(16.0 * values.size(),
                        [&] { sampled_gradient(entries, storage, own, other, false, gradient); });
  return to_array(gradient);
}

}  // namespace

void bind_completion(py::module_& module) {
  module.def("complete", complete_matrix);
  module.def("fold_in", fold_in);
  module.def("variances", variances);
  module.def("sampled_gradient", gradient_at);
}

}  // namespace ff
