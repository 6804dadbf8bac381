#include "bindings/interpreter.hpp"

#include <utility>

#include "runtime/ending.hpp"
#include "runtime/format.hpp"

namespace ff {
namespace {

// This thread's state, while it runs `without_python`. Restoring it is safe at any stage of the
// interpreter's exit; looking it up, as pybind11 would, is not.
thread_local PyThreadState* suspended = nullptr;

// Returns what `step` threw, so that the caller can first put the GIL as it was.
std::exception_ptr attempt(const std::function<void()>& step) {
  try {
    step();
    return nullptr;
  } catch (...) {
    stop_here_if_thread_is_ending();
    return std::current_exception();
  }
}

void suspend() { suspended = PyEval_SaveThread(); }

void resume() {
  attempt([] { PyEval_RestoreThread(std::exchange(suspended, nullptr)); });
}

}  // namespace

void without_python(const std::function<void()>& body) {
  PyThreadState* const outer = suspended;  // This may be a call from a callback.
  suspend();
  const std::exception_ptr failure = attempt(body);
  resume();
  suspended = outer;
  if (failure) std::rethrow_exception(failure);
}

void with_python(const std::function<void()>& body) {
  std::exception_ptr failure;
  if (suspended) {
    resume();
    failure = attempt(body);
    suspend();
  } else {  // A helper of the team, or a thread that has the GIL already.
    const py::gil_scoped_acquire gil;
    failure = attempt(body);
  }
  if (failure) std::rethrow_exception(failure);
}

py::object call_with_tuple(py::handle function, const py::tuple& arguments) {
  PyObject* result = nullptr;
  attempt([&] { result = PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

py::array_t<double, py::array::c_style> expect_doubles(py::handle found, py::ssize_t size,
                                                       const char* what) {
  using Doubles = py::array_t<double, py::array::c_style>;
  if (!py::isinstance<Doubles>(found))
    throw py::type_error(format("%s: expected a contiguous array of float64", what));
  const auto array = py::reinterpret_borrow<Doubles>(found);
  if (array.size() != size)
    throw py::value_error(format("%s: found %td numbers; expected %td", what, array.size(), size));
  return array;
}

}  // namespace ff
