#include "bindings/common.hpp"

#include "bindings/interpreter.hpp"

namespace ff {

Doubles to_array(Vector vector) {
  if (vector.size() < 4096) return Doubles(vector.size(), vector.data());
  const Index size = vector.size();
  return surrender(std::move(vector), size);
}

Storage storage_of(const py::array& array) {
  const char kind = array.dtype().kind();
  const Index bytes = array.itemsize() / (kind == 'c' ? 2 : 1);
  if ((kind == 'f' || kind == 'c') && (bytes == 4 || bytes == 8))
    return bytes == 4 ? kFloat32 : kFloat64;
  if (kind == 'i' && bytes <= 2) return bytes == 1 ? kInt8 : kInt16;
  if ((kind == 'u' || kind == 'b') && bytes <= 2) return bytes == 1 ? kUInt8 : kUInt16;
  throw py::type_error("unsupported dtype");
}

MatrixView view_of(const py::array& array) {
  if (array.ndim() != 2) throw py::value_error("expected two dimensions");
  const bool by_rows = array.shape(1) == 1 || array.strides(1) == array.itemsize();
  if (!by_rows && array.strides(0) != array.itemsize()) throw py::value_error("unsupported layout");
  return {static_cast<const char*>(array.data()),
          storage_of(array),
          array.dtype().kind() == 'c',
          array.shape(0),
          array.shape(1),
          array.strides(by_rows ? 0 : 1),
          !by_rows};
}

Session::Session(const Settings& settings)
    : settings_(settings),
      controls_{settings.tol, settings.max_iter, settings.seed, {}, &progress_} {
  if (!settings.callback) return;
  controls_.callback = [this](Index iteration, double residual, std::vector<Vector> parts) {
    bool stop = false;
    with_python([&] {
      py::list arrays;
      for (Vector& part : parts) arrays.append(to_array(std::move(part)));
      stop = call_python(*settings_.callback, iteration, residual, arrays).cast<bool>();
    });
    return stop;
  };
}

void Session::run(double work, const std::function<void()>& body) {
  constexpr double kWorkPerThread = 2e5;
  const int threads =
      static_cast<int>(std::clamp<double>(work / kWorkPerThread, 1, settings_.threads));
  const auto poll = [this] {
    with_python([this] {
      if (PyErr_CheckSignals() != 0) throw py::error_already_set();
      if (settings_.tick)
        call_python(*settings_.tick, progress_.count.load(), progress_.residual.load());
    });
  };
  without_python([&] { run_team(threads, poll, body); });
}

}  // namespace ff
