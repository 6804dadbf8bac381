#include "bindings/matrices.hpp"

namespace ff {
namespace {

Observations dense_observations(const py::array& matrix, const std::optional<py::array>& observed) {
  Observations result{.matrix = view_of(matrix), .owner = py::make_tuple(matrix, observed)};
  if (observed) result.observed = view_of(*observed);
  return result;
}

Observations listed_observations(std::array<Index, 2> shape, const py::array& rows,
                                 const py::array& cols, const py::array& values, bool may_repeat) {
  if (rows.size() != values.size() || cols.size() != values.size() ||
      rows.itemsize() != cols.itemsize()) {
    throw py::value_error("rows, cols and values differ in length or in type");
  }
  return {.triplets = {shape[0], shape[1], values.size(), rows.data(), cols.data(),
                       rows.itemsize() == 8, values.data(), storage_of(values),
                       values.dtype().kind() == 'c', may_repeat},
          .owner = py::make_tuple(rows, cols, values)};
}

Factors given_factors(Index rows, Index cols, Index rank, bool complex, const Doubles& left,
                      const Doubles& right, const MaybeDoubles& row_offset,
                      const MaybeDoubles& col_offset) {
  return {rows,
          cols,
          rank,
          complex,
          to_vector(left),
          to_vector(right),
          to_vector(row_offset),
          to_vector(col_offset)};
}

}  // namespace

Matrix to_matrix(const Doubles& array) {
  return Matrix::Map(array.data(), array.shape(1), array.shape(0));
}

Doubles to_array(const Matrix& matrix) {
  return Doubles({matrix.cols(), matrix.rows()}, matrix.data());
}

void bind_matrices(py::module_& module) {
  using namespace py::literals;
  py::class_<Observations>(module, "Observations")
      .def_static("dense", dense_observations, "matrix"_a, "observed"_a)
      .def_static("listed", listed_observations, "shape"_a, "rows"_a, "cols"_a, "values"_a,
                  "may_repeat"_a);
  py::class_<Factors>(module, "Factors")
      .def(py::init(&given_factors), "rows"_a, "cols"_a, "rank"_a, "is_complex"_a, "left"_a,
           "right"_a, "row_offset"_a = py::none(), "col_offset"_a = py::none())
      .def_property_readonly("left", array_view(&Factors::left))
      .def_property_readonly("right", array_view(&Factors::right))
      .def_property_readonly("row_offset", array_view(&Factors::row_offset))
      .def_property_readonly("col_offset", array_view(&Factors::col_offset));
  py::class_<MatrixRequest>(module, "MatrixRequest")
      .def(py::init<>())
      .def_readwrite("rank", &MatrixRequest::rank)
      .def_readwrite("psd", &MatrixRequest::psd)
      .def_readwrite("offsets", &MatrixRequest::offsets)
      .def_readwrite("noise", &MatrixRequest::noise)
      .def_readwrite("outlier_fraction", &MatrixRequest::outlier_fraction)
      .def_readwrite("method", &MatrixRequest::method)
      .def_readwrite("start", &MatrixRequest::start)
      .def_readwrite("init", &MatrixRequest::init)
      .def_readwrite("init_noise", &MatrixRequest::init_noise);
  py::class_<MatrixResult>(module, "MatrixResult")
      .def_readonly("report", &MatrixResult::report)
      .def_readonly("factors", &MatrixResult::factors)
      .def_readonly("noise", &MatrixResult::noise);
}

}  // namespace ff
