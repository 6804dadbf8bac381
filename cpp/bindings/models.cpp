// Blind deconvolution, single-index models, and the eigensolver for diagnostics.
#include "bindings/common.hpp"
#include "linalg/lanczos.hpp"
#include "problems/deconvolution/deconvolution.hpp"
#include "problems/single_index/single_index.hpp"

namespace ff {
namespace {

py::tuple blind_deconvolution(const Operand& a, const Operand& b, bool complex, const Doubles& data,
                              const py::object& plans, const Method& method, Start start,
                              const MaybeDoubles& x, const MaybeDoubles& h,
                              const Settings& settings) {
  Session session(settings);
  const DeconvolutionRequest request{
      complex, to_vector(data), fourier_of(plans), method,
      start,   to_vector(x),    to_vector(h),      session.controls()};
  const bool automatic = request.method.automatic();
  DeconvolutionResult result;
  session.run(a.work > 0 && b.work > 0 ? 2 * (a.work + b.work) + 100.0 * data.size() : 0, [&] {
    result = deconvolve(*a.prepared(automatic), *b.prepared(automatic), request);
  });
  return py::make_tuple(result.report, to_array(std::move(result.x)), to_array(std::move(result.h)),
                        result.error_estimate);
}

// `link` is a name, or a function from u to its image and derivative.
py::tuple single_index(const Operand& operand, const Doubles& data, const py::object& link,
                       const std::string& noise, const Method& method, Start start,
                       const MaybeDoubles& init, const Settings& settings) {
  Session session(settings);
  IndexRequest request{to_vector(data),
                       Link::kIdentity,
                       {},
                       noise == "bernoulli" ? Likelihood::kBernoulli
                       : noise == "poisson" ? Likelihood::kPoisson
                                            : Likelihood::kGaussian,
                       method,
                       start,
                       to_vector(init),
                       session.controls()};
  if (py::isinstance<py::str>(link)) {
    const auto name = link.cast<std::string>();
    request.link = name == "logistic" ? Link::kLogistic
                   : name == "exp"    ? Link::kExp
                                      : Link::kIdentity;
  } else {
    request.custom = [&link](Vector& u, Vector& derivative) {
      const py::gil_scoped_acquire gil;
      const auto [image, slope] = link(to_array(std::move(u))).cast<std::pair<Doubles, Doubles>>();
      u = to_vector(image);
      derivative = to_vector(slope);
    };
  }
  IndexResult result;
  session.run(3 * operand.work, [&] {
    result = fit_single_index(*operand.prepared(request.method.automatic()), request);
  });
  return py::make_tuple(result.report, to_array(std::move(result.x)), result.error_estimate);
}

// Of a symmetric map on real vectors.
double largest_eigenvalue(Index size, const py::object& multiply, double tol) {
  Lanczos<double> lanczos(size, 1, 1, Random(0));
  for (int step = 0; step < 2000; ++step) {
    Matrix products = lanczos.block();
    for (auto column : products.colwise())
      column = to_vector(multiply(to_array(Vector(column))).cast<Doubles>());
    lanczos.tell(std::move(products));
    if (lanczos.exhausted() ||
        (step >= 8 && lanczos.residuals()[0] <= tol * lanczos.values().cwiseAbs().maxCoeff()))
      break;
  }
  return lanczos.values()[0];
}

}  // namespace

void bind_models(py::module_& module) {
  module.def("deconvolve", blind_deconvolution);
  module.def("single_index", single_index);
  module.def("largest_eigenvalue", largest_eigenvalue);
}

}  // namespace ff
