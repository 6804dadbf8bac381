// Blind deconvolution, single-index models, and the eigensolver for diagnostics.
#include <pybind11/native_enum.h>

#include <variant>

#include "bindings/common.hpp"
#include "bindings/interpreter.hpp"
#include "linalg/lanczos.hpp"
#include "problems/deconvolution/deconvolution.hpp"
#include "problems/single_index/single_index.hpp"

namespace ff {
namespace {

SignalResult blind_deconvolution(const Operand& a, const Operand& b, bool complex,
                                 const Doubles& data, const py::object& plans, const Method& method,
                                 Start start, const MaybeDoubles& x, const MaybeDoubles& h,
                                 const Settings& settings) {
  constexpr double kTransformWork = 100;  // for each number in the data
  Session session(settings);
  const DeconvolutionRequest request{
      complex, to_vector(data), fourier_of(plans), method,
      start,   to_vector(x),    to_vector(h),      session.controls()};
  const bool in_python = a.work == 0 || b.work == 0;
  SignalResult result;
  session.run(in_python ? 0 : 2 * (a.work + b.work) + kTransformWork * data.size(), [&] {
    result = deconvolve(*a.prepared(method.automatic()), *b.prepared(method.automatic()), request);
  });
  return result;
}

// The function maps u to an array of two rows: its image and its derivative.
CustomLink custom_link(const py::function& link) {
  return [&link](Vector& u, Vector& derivative) {
    with_python([&] {
      const Index size = u.size();
      const Doubles both =
          expect_doubles(call_python(link, to_array(std::move(u))), 2 * size, "the link's result");
      u = Vector::Map(both.data(), size);
      derivative = Vector::Map(both.data() + size, size);
    });
  };
}

SignalResult single_index(const Operand& operand, const Doubles& data,
                          const std::variant<Link, py::function>& link, Likelihood likelihood,
                          const Method& method, Start start, const MaybeDoubles& init,
                          const Settings& settings) {
  Session session(settings);
  IndexRequest request{to_vector(data), Link::kIdentity,   {}, likelihood, method, start,
                       to_vector(init), session.controls()};
  if (const Link* named = std::get_if<Link>(&link)) {
    request.link = *named;
  } else {
    request.custom = custom_link(std::get<py::function>(link));
  }
  SignalResult result;
  session.run(3 * operand.work,
              [&] { result = fit_single_index(*operand.prepared(method.automatic()), request); });
  return result;
}

// Of a symmetric map on real vectors.
double largest_eigenvalue(Index size, const py::function& multiply, double tol) {
  constexpr int kFewestSteps = 8;  // A small residual before that may be of another eigenvalue.
  constexpr int kMostSteps = 2000;
  Lanczos<double> lanczos(size, 1, 1, Random(0));
  for (int step = 0; step < kMostSteps; ++step) {
    Matrix products = lanczos.block();
    for (auto column : products.colwise()) {
      column = to_vector(expect_doubles(multiply(to_array(Vector(column))), size, "the product"));
    }
    lanczos.tell(std::move(products));
    const double allowed = tol * lanczos.values().cwiseAbs().maxCoeff();
    if (lanczos.exhausted() || (step >= kFewestSteps && lanczos.residuals()[0] <= allowed)) break;
  }
  return lanczos.values()[0];
}

}  // namespace

void bind_models(py::module_& module) {
  using namespace py::literals;
  py::native_enum<Link>(module, "Link", "enum.Enum")
      .value("IDENTITY", Link::kIdentity)
      .value("LOGISTIC", Link::kLogistic)
      .value("EXP", Link::kExp)
      .finalize();
  py::native_enum<Likelihood>(module, "Likelihood", "enum.Enum")
      .value("GAUSSIAN", Likelihood::kGaussian)
      .value("BERNOULLI", Likelihood::kBernoulli)
      .value("POISSON", Likelihood::kPoisson)
      .finalize();
  module.def("deconvolve", blind_deconvolution, "a"_a, "b"_a, "is_complex"_a, "data"_a, "plans"_a,
             "method"_a, "start"_a, "x"_a, "h"_a, "settings"_a);
  module.def("single_index", single_index, "operand"_a, "data"_a, "link"_a, "likelihood"_a,
             "method"_a, "start"_a, "init"_a, "settings"_a);
  module.def("largest_eigenvalue", largest_eigenvalue, "size"_a, "multiply"_a, "tol"_a);
}

}  // namespace ff
