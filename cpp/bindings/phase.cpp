// Phase retrieval, spectral estimates and their kernels.
#include <pybind11/native_enum.h>

#include "bindings/common.hpp"
#include "problems/phase/late_threshold.hpp"
#include "problems/phase/spectral.hpp"
#include "solve/eigenspace.hpp"

namespace ff {
namespace {

Prior make_prior(Index rank, const MaybeDoubles& free, Index symmetries, bool nonnegative,
                 Index sparsity, bool rank_is_given) {
  return {rank, to_vector(free), symmetries, nonnegative, sparsity, rank_is_given};
}

std::vector<SignalResult> retrieve(const Operand& operand, const Doubles& data, bool intensities,
                                   std::optional<double> background, const Prior& prior,
                                   Noise noise, const Method& method, Start start,
                                   const MaybeDoubles& init, const MaybeDoubles& spectral_weights,
                                   const Settings& settings) {
  Session session(settings);
  const PhaseRequest request{.count = data.shape(0),
                             .data = data.data(),
                             .intensities = intensities,
                             .background = background,
                             .prior = prior,
                             .noise = noise,
                             .method = method,
                             .start = start,
                             .init = data_of(init),
                             .spectral_weights = data_of(spectral_weights),
                             .controls = session.controls()};
  std::vector<SignalResult> results;
  // The published methods take many more passes, which repay the start of a thread sooner.
  session.run(operand.work * request.count * prior.rank * (method.automatic() ? 0.5 : 2),
              [&] { results = retrieve_phase(*operand.prepared(method.automatic()), request); });
  return results;
}

SignalResult spectral_estimate(const Operand& operand, const Doubles& data, bool intensities,
                               const Doubles& weights, bool by_power, const Settings& settings) {
  Session session(settings);
  const PhaseRequest request{.data = data.data(),
                             .intensities = intensities,
                             .spectral_weights = weights.data(),
                             .controls = session.controls()};
  SignalResult result;
  session.run(operand.work,
              [&] { result = estimate_spectrally(*operand.prepared(false), request, by_power); });
  return result;
}

Doubles power_steps(const Operand& operand, const Doubles& weights, const Doubles& start,
                    const Settings& settings) {
  Session session(settings);
  Vector x = to_vector(start);
  session.run(operand.work * std::min<Index>(session.controls().max_iter, 3), [&] {
    Monitor monitor(session.controls());
    x = power_iteration(*operand.build(Preparation::kNone), weights.data(), std::move(x), 0, 0,
                        monitor)
            .vectors;
  });
  return to_array(std::move(x));
}

Doubles truncated_gradient(const Operand& operand, const Doubles& intensity, const Doubles& point,
                           const Method& method, const Settings& settings) {
  const Vector x = to_vector(point), amplitude = to_vector(intensity).cwiseMax(0).cwiseSqrt();
  const Loss loss{.amplitude = amplitude.data(), .data = intensity.data()};
  Vector gradient;
  Session(settings).run(operand.work / 4, [&] {
    const auto op = operand.build(Preparation::kNone);
    const double size = std::max(x.stableNorm(), 1e-150);
    LateThreshold(*op, LateThreshold::Statistic::kMeanIntensityMisfit)
        .gradient(x, truncated_loss(loss, size, method["lower"], method["upper"]), 2,
                  method["threshold"] / size, gradient);
    gradient /= op->rows;
  });
  return to_array(std::move(gradient));
}

}  // namespace

void bind_phase(py::module_& module) {
  using namespace py::literals;
  py::class_<SignalResult>(module, "SignalResult")
      .def_readonly("report", &SignalResult::report)
      .def_property_readonly("x", array_view(&SignalResult::x))
      .def_property_readonly("h", array_view(&SignalResult::h))
      .def_readonly("error_estimate", &SignalResult::error_estimate)
      .def_readonly("background", &SignalResult::background)
      .def_property_readonly("rejected", [](const SignalResult& result) {
        return Array<Index>(std::ssize(result.rejected), result.rejected.data());
      });
  py::class_<Prior>(module, "Prior")
      .def(py::init(&make_prior), "rank"_a, "free"_a, "symmetries"_a, "nonnegative"_a, "sparsity"_a,
           "rank_is_given"_a);
  py::native_enum<Noise>(module, "Noise", "enum.Enum")
      .value("AUTO", Noise::kAuto)
      .value("AMPLITUDE", Noise::kAmplitude)
      .value("GAUSSIAN", Noise::kGaussian)
      .value("POISSON", Noise::kPoisson)
      .finalize();
  module.def("retrieve_phase", retrieve, "operand"_a, "data"_a, "intensities"_a, "background"_a,
             "prior"_a, "noise"_a, "method"_a, "start"_a, "init"_a, "spectral_weights"_a,
             "settings"_a);
  module.def("spectral_estimate", spectral_estimate, "operand"_a, "data"_a, "intensities"_a,
             "weights"_a, "by_power"_a, "settings"_a);
  module.def("power_steps", power_steps, "operand"_a, "weights"_a, "start"_a, "settings"_a);
  module.def("truncated_gradient", truncated_gradient, "operand"_a, "intensity"_a, "x"_a,
             "method"_a, "settings"_a);
}

}  // namespace ff
