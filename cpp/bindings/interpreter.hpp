// Leaving the interpreter for a solve, and coming back for a callback. Use these, not pybind11's
// scoped locks: they also hold when Python exits while a daemon thread solves (runtime/ending.hpp).
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <functional>

namespace ff {

namespace py = pybind11;

// Runs `body` without the GIL.
void without_python(const std::function<void()>& body);

// Runs `body` with the GIL, from any thread.
void with_python(const std::function<void()>& body);

py::object call_with_tuple(py::handle function, const py::tuple& arguments);

// function(arguments...), inside `with_python`. Python code gives up the GIL as it runs, so this
// is where an exit is likeliest to find the thread.
template <class... Arguments>
py::object call_python(py::handle function, Arguments&&... arguments) {
  return call_with_tuple(function, py::make_tuple(std::forward<Arguments>(arguments)...));
}

// What a callback or Dask has handed over, as `size` real numbers. Else throws an error about
// `what`: the core reads such arrays without looking at their bounds.
py::array_t<double, py::array::c_style> expect_doubles(py::handle found, py::ssize_t size,
                                                       const char* what);

}  // namespace ff
