// What the binding files share: arrays, operands, controls, and running without the interpreter.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "operators/dense.hpp"
#include "operators/fourier.hpp"
#include "optimize/method.hpp"
#include "solve/verdict.hpp"

namespace ff {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style>;
using Doubles = Array<double>;
using MaybeDoubles = std::optional<Doubles>;

inline const double* data_of(const MaybeDoubles& array) { return array ? array->data() : nullptr; }
inline Vector to_vector(const Doubles& array) { return Vector::Map(array.data(), array.size()); }
inline Vector to_vector(const MaybeDoubles& array) { return array ? to_vector(*array) : Vector(); }
// Hands the memory of a container over to NumPy.
template <class Container>
auto surrender(Container values, Index size) {
  auto* held = new Container(std::move(values));
  using T = std::remove_reference_t<decltype(*held->data())>;
  return Array<T>(size, held->data(),
                  py::capsule(held, [](void* p) { delete static_cast<Container*>(p); }));
}
Doubles to_array(Vector vector);

// A getter that shows a vector of a bound struct as an array, which keeps the struct alive.
template <class Owner>
auto array_view(Vector Owner::* member) {
  return [member](const Owner& owner) {
    const Vector& values = owner.*member;
    return Doubles(values.size(), values.data(),
                   py::cast(&owner, py::return_value_policy::reference));
  };
}

// A two-dimensional array with at least one contiguous axis.
MatrixView view_of(const py::array& array);
Storage storage_of(const py::array& array);
// From a `_core.Fourier`, which must outlive the result, or None.
Fourier fourier_of(const py::object& plans);

// A linear map that Python has described. It is built inside the call that uses it, on the team.
struct Operand {
  std::function<std::unique_ptr<Operator>(Preparation)> build;
  double work = 0;  // multiplications in a product; 0 keeps the call on one thread
  bool may_copy = true;
  py::object owner;
  double bytes = 0;  // of a dense matrix

  std::unique_ptr<Operator> prepared(bool want_coarse) const {
    return build(want_coarse && may_copy ? Preparation::kCompact : Preparation::kSurvey);
  }
};

// The keywords that every solver shares, once Python has checked them.
struct Settings {
  int threads;
  double tol;
  Index max_iter;
  std::uint64_t seed;
  std::optional<py::function> callback;  // (iteration, misfit, flat arrays) -> whether to stop
  std::optional<py::function> tick;      // (iterations, misfit), for the progress bar
};

// One call into the core.
class Session {
 public:
  explicit Session(const Settings& settings);
  Session(const Session&) = delete;

  const Controls& controls() const { return controls_; }

  // Runs `body` without the GIL, on as many threads as `work` multiplications a pass deserve.
  void run(double work, const std::function<void()>& body);

 private:
  const Settings& settings_;
  Progress progress_;
  Controls controls_;
};

}  // namespace ff
