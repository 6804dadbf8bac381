// Completion, approximation and sensing, and queries on their fits.
#include "bindings/matrices.hpp"
#include "problems/completion/completion.hpp"
#include "problems/completion/sampled_gradient.hpp"
#include "problems/lowrank/approximation.hpp"
#include "problems/lowrank/queries.hpp"
#include "problems/lowrank/truncated_svd.hpp"
#include "problems/sensing/sensing.hpp"

namespace ff {

using namespace py::literals;

MatrixRequest matrix_request(const py::object& question, const Session& session) {
  MatrixRequest request{question.attr("rank").cast<std::optional<Index>>(),
                        question.attr("psd").cast<bool>(),
                        question.attr("offsets").cast<std::optional<bool>>(),
                        question.attr("noise_std").cast<std::optional<double>>(),
                        question.attr("outlier_fraction").cast<std::optional<double>>(),
                        question.attr("method").cast<Method>(),
                        question.attr("start").cast<Start>(),
                        {},
                        0,
                        session.controls()};
  if (request.start == Start::kGiven) {
    const auto [rows, cols, rank, complex, left, right, row_offset, col_offset, noise] =
        question.attr("init")
            .cast<std::tuple<Index, Index, Index, bool, Doubles, Doubles, Doubles, Doubles,
                             double>>();
    request.init = {rows,
                    cols,
                    rank,
                    complex,
                    to_vector(left),
                    to_vector(right),
                    to_vector(row_offset),
                    to_vector(col_offset)};
    request.init_noise = noise;
  }
  return request;
}

py::dict to_dict(MatrixResult& result) {
  Factors& f = result.factors;
  return py::dict("report"_a = result.report, "noise"_a = result.noise,
                  "factors"_a = py::make_tuple(
                      to_array(std::move(f.left)), to_array(std::move(f.right)),
                      to_array(std::move(f.row_offset)), to_array(std::move(f.col_offset))));
}

Matrix to_matrix(const Doubles& array) {
  return Matrix::Map(array.data(), array.shape(1), array.shape(0));
}
Doubles to_array(const Matrix& matrix) {
  return Doubles({matrix.cols(), matrix.rows()}, matrix.data());
}

Observations::Observations(const py::tuple& source) {
  if (source.size() == 2) {
    matrix = view_of(source[0].cast<py::array>());
    if (!source[1].is_none()) observed = view_of(source[1].cast<py::array>());
    return;
  }
  const auto [shape, rows, cols, values, may_repeat] =
      source.cast<std::tuple<std::array<Index, 2>, py::array, py::array, py::array, bool>>();
  triplets = {shape[0],      shape[1],           values.size(),
              rows.data(),   cols.data(),        rows.itemsize() == 8,
              values.data(), storage_of(values), values.dtype().kind() == 'c',
              may_repeat};
}

namespace {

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

py::dict complete_matrix(const py::tuple& source, const py::object& question,
                         const Settings& settings) {
  Session session(settings);
  const MatrixRequest request = matrix_request(question, session);
  const Observations observations(source);
  Samples samples;
  CompletionResult result;
  session.run(40 * observations.count(), [&] {
    samples = observations.collect();
    result = complete(samples, request);
  });
  py::dict answer = ff::to_dict(result);
  answer["rows"] = to_dict(result.rows);
  answer["cols"] = to_dict(result.cols);
  answer["beliefs"] =
      py::dict("noise"_a = result.stored_noise, "unseen_variance"_a = result.unseen_variance,
               "scale"_a = to_array(result.scale), "centre"_a = to_array(result.centre));
  answer["seen"] = pattern_of(samples.rows);
  return answer;
}

// Beliefs about new rows, with the columns held fixed; their pattern; and their relative misfit.
py::tuple fold_in(const py::tuple& source, const py::object& beliefs, bool with_covariances,
                  const Settings& settings) {
  const Observations observations(source);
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

void product_at(const py::array& u, const py::array& v, const Array<Index>& i,
                const Array<Index>& j, py::array& out, const Settings& settings) {
  const bool complex = u.dtype().kind() == 'c';
  const auto run = [&]<class T>(T) {
    T* target = static_cast<T*>(out.mutable_data());
    Session(settings).run(8.0 * i.size(), [&] {
      sampled_product(static_cast<const T*>(u.data()), u.shape(0), static_cast<const T*>(v.data()),
                      v.shape(0), u.shape(1) * (complex ? 2 : 1), complex, i.data(), j.data(),
                      i.size(), target);
    });
  };
  storage_of(u) == kFloat32 ? run(float()) : run(double());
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

py::tuple best_unseen(const Doubles& right, const Doubles& queries, const Array<Index>& rows,
                      const Array<std::int64_t>& starts, const Array<std::int32_t>& seen, Index k,
                      const Settings& settings) {
  const Matrix basis = to_matrix(right), directions = to_matrix(queries);
  Array<Index> columns({rows.size(), k});
  Doubles values({rows.size(), k});
  Index* column_data = columns.mutable_data();
  double* value_data = values.mutable_data();
  Session(settings).run(4.0 * rows.size() * basis.rows(), [&] {
    top_columns(basis, directions, rows.data(), {starts.data(), seen.data()}, k, column_data,
                value_data);
  });
  return py::make_tuple(columns, values);
}

py::dict approximate_matrix(const Operand& operand, const py::object& question,
                            const Settings& settings) {
  Session session(settings);
  const MatrixRequest request = matrix_request(question, session);
  MatrixResult result;
  session.run(operand.work * *request.rank / 2, [&] {
    const bool compact = request.method.automatic() && !request.psd &&
                         compact_copy_pays(operand.bytes, *request.rank);
    result = approximate(*operand.prepared(compact), request);
  });
  return ff::to_dict(result);
}

py::dict sense_matrix(const Operand& operand, Index rows, Index cols, bool by_columns,
                      const Doubles& data, const py::object& question, const Settings& settings) {
  Session session(settings);
  const MatrixRequest request = matrix_request(question, session);
  const Vector y = to_vector(data);
  MatrixResult result;
  double share = 0;  // in entries, what a measurement tells about each
  session.run(operand.work / 2, [&] {
    const auto op = operand.prepared(request.method.automatic());
    result = sense(*op, rows, cols, by_columns, y, request);
    share = op->rows / square(op->gain);
  });
  py::dict answer = ff::to_dict(result);
  answer["share"] = share;
  return answer;
}

}  // namespace

void bind_lowrank(py::module_& module) {
  module.def("complete", complete_matrix);
  module.def("fold_in", fold_in);
  module.def("variances", variances);
  module.def("sampled_product", product_at);
  module.def("sampled_gradient", gradient_at);
  module.def("top", best_unseen);
  module.def("approximate", approximate_matrix);
  module.def("sense", sense_matrix);
}

}  // namespace ff
