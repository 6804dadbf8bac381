#include "bindings/common.hpp"

#include <cmath>

#include "kernels/level.hpp"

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
  const bool by_rows = array.shape(1) == 1 || array.strides(1) == array.itemsize();
  if (array.ndim() != 2 || !(by_rows || array.strides(0) == array.itemsize()))
    throw py::value_error("unsupported layout");
  return {static_cast<const char*>(array.data()),
          storage_of(array),
          array.dtype().kind() == 'c',
          array.shape(0),
          array.shape(1),
          array.strides(by_rows ? 0 : 1),
          !by_rows};
}

Session::Session(const py::object& settings)
    : callback_(settings.attr("callback")),
      tick_(settings.attr("tick")),
      threads_(settings.attr("threads").cast<int>()) {
  controls_.tol = settings.attr("tol").cast<double>();
  controls_.max_iter = settings.attr("max_iter").cast<Index>();
  controls_.seed = settings.attr("seed").cast<std::uint64_t>();
  controls_.progress = &progress_;
  if (callback_.is_none()) return;
  controls_.callback = [this](Index iteration, double residual, std::vector<Vector> parts) {
    const py::gil_scoped_acquire gil;
    py::list arrays;
    for (Vector& part : parts) arrays.append(to_array(std::move(part)));
    return callback_(iteration, residual, arrays).cast<bool>();
  };
}

void Session::run(double work, const std::function<void()>& body) {
  constexpr double kWorkPerThread = 2e5;
  const int threads = static_cast<int>(std::clamp<double>(work / kWorkPerThread, 1, threads_));
  const py::gil_scoped_release released;
  run_team(
      threads,
      [this] {
        const py::gil_scoped_acquire gil;
        if (PyErr_CheckSignals() != 0) throw py::error_already_set();
        if (!tick_.is_none()) tick_(progress_.count.load(), progress_.residual.load());
      },
      body);
}

Method method_of(const py::tuple& name_and_constants) {
  return {name_and_constants[0].cast<std::string>(),
          name_and_constants[1].cast<std::map<std::string, double>>()};
}

Start start_of(const std::string& name) {
  return name == "given"      ? Start::kGiven
         : name == "random"   ? Start::kRandom
         : name == "spectral" ? Start::kSpectral
                              : Start::kAuto;
}

py::dict to_dict(const Report& report) {
  using namespace py::literals;
  constexpr const char* kNames[] = {"converged", "ambiguous", "max_iter", "diverged", "stopped"};
  return py::dict("status"_a = kNames[int(report.status)], "message"_a = report.message,
                  "n_iter"_a = report.history.size(), "n_passes"_a = std::lround(report.passes),
                  "residual"_a = report.residual,
                  "history"_a = Doubles(std::ssize(report.history), report.history.data()));
}

}  // namespace ff

PYBIND11_MODULE(_core, module) {
  module.def("supported_levels", ff::supported_levels);
  module.def("load_kernels", ff::load_kernels);
  module.def("available_threads", ff::available_threads);
  ff::bind_operands(module);
  ff::bind_phase(module);
  ff::bind_lowrank(module);
  ff::bind_robust(module);
  ff::bind_models(module);
}
