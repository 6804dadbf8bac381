// The truncated SVD, and queries on any low-rank fit.
#include "bindings/matrices.hpp"
#include "problems/lowrank/approximation.hpp"
#include "problems/lowrank/queries.hpp"
#include "problems/lowrank/truncated_svd.hpp"

namespace ff {
namespace {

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
  if (storage_of(u) == kFloat32) {
    run(float());
  } else {
    run(double());
  }
}

std::pair<Array<Index>, Doubles> best_unseen(const Doubles& right, const Doubles& queries,
                                             const Array<Index>& rows,
                                             const Array<std::int64_t>& starts,
                                             const Array<std::int32_t>& seen, Index k,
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
  return {columns, values};
}

MatrixResult approximate_matrix(const Operand& operand, MatrixRequest request,
                                const Settings& settings) {
  Session session(settings);
  request.controls = session.controls();
  MatrixResult result;
  session.run(operand.work * *request.rank / 2, [&] {
    const bool compact = request.method.automatic() && !request.psd &&
                         compact_copy_pays(operand.bytes, *request.rank);
    result = approximate(*operand.prepared(compact), request);
  });
  return result;
}

}  // namespace

void bind_lowrank(py::module_& module) {
  using namespace py::literals;
  module.def("sampled_product", product_at, "left"_a, "right"_a, "rows"_a, "cols"_a, "out"_a,
             "settings"_a);
  module.def("top", best_unseen, "right"_a, "queries"_a, "rows"_a, "starts"_a, "seen"_a, "k"_a,
             "settings"_a);
  module.def("approximate", approximate_matrix, "operand"_a, "request"_a, "settings"_a);
}

}  // namespace ff
