// Phase retrieval, spectral estimates and their kernels.
#include "bindings/common.hpp"
#include "problems/phase/late_threshold.hpp"
#include "problems/phase/spectral.hpp"

namespace ff {
namespace {

Noise noise_of(const std::string& name) {
  return name == "amplitude"  ? Noise::kAmplitude
         : name == "gaussian" ? Noise::kGaussian
         : name == "poisson"  ? Noise::kPoisson
                              : Noise::kAuto;
}

py::tuple to_tuple(PhaseResult& result) {
  return py::make_tuple(result.report, to_array(std::move(result.x)), result.error_estimate,
                        Array<Index>(std::ssize(result.rejected), result.rejected.data()));
}

py::list retrieve(const Operand& operand, const Doubles& data, bool intensities,
                  const py::object& unknown, const std::string& noise, const Method& method,
                  Start start, const MaybeDoubles& init, const MaybeDoubles& spectral_weights,
                  const Settings& settings) {
  Session session(settings);
  const PhaseRequest request{data.shape(0),
                             data.data(),
                             intensities,
                             unknown.attr("rank").cast<Index>(),
                             to_vector(unknown.attr("free").cast<MaybeDoubles>()),
                             unknown.attr("symmetries").cast<Index>(),
                             unknown.attr("nonnegative").cast<bool>(),
                             unknown.attr("sparsity").cast<Index>(),
                             unknown.attr("may_be_complex").cast<bool>(),
                             noise_of(noise),
                             method,
                             start,
                             data_of(init),
                             data_of(spectral_weights),
                             session.controls()};
  std::vector<PhaseResult> results;
  // The published methods take many more passes, which repay the start of a thread sooner.
  const bool automatic = request.method.automatic();
  session.run(operand.work * request.count * request.rank * (automatic ? 0.5 : 2),
              [&] { results = retrieve_phase(*operand.prepared(automatic), request); });
  py::list all;
  for (PhaseResult& result : results) all.append(to_tuple(result));
  return all;
}

py::tuple spectral_estimate(const Operand& operand, const Doubles& data, bool intensities,
                            const Doubles& weights, bool by_power, const Settings& settings) {
  Session session(settings);
  PhaseRequest request;
  request.data = data.data();
  request.intensities = intensities;
  request.spectral_weights = weights.data();
  request.controls = session.controls();
  PhaseResult result;
  session.run(operand.work,
              [&] { result = estimate_spectrally(*operand.prepared(false), request, by_power); });
  return to_tuple(result);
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
  module.def("retrieve_phase", retrieve);
  module.def("spectral_estimate", spectral_estimate);
  module.def("power_steps", power_steps);
  module.def("truncated_gradient", truncated_gradient);
}

}  // namespace ff
