// Implicit feedback and its new users.
#include "problems/implicit/implicit.hpp"

#include "bindings/matrices.hpp"

namespace ff {
namespace {

// Where each user's clicks start, and their items.
struct ClickPattern {
  Array<std::int64_t> starts;
  Array<std::int32_t> items;

  explicit ClickPattern(Lines& users)
      : starts(users.count + 1, users.starts.data()), items(users.entries(), users.others.data()) {}
};

struct ImplicitAnswer : ImplicitResult {
  ClickPattern seen;
};

struct NewUsers {
  Doubles factors;  // a row for each component
  double residual;
  ClickPattern seen;
};

constexpr double kWorkForAClick = 400;

ImplicitAnswer fit(const Observations& observations, std::optional<Index> rank,
                   std::optional<double> regularization, std::optional<double> confidence,
                   std::optional<double> exponent, const Settings& settings) {
  Session session(settings);
  std::optional<Clicks> clicks;
  ImplicitResult result;
  session.run(kWorkForAClick * observations.count(), [&] {
    clicks.emplace(observations.collect());
    result =
        fit_implicit(*clicks, {rank, regularization, confidence, exponent, session.controls()});
  });
  return {std::move(result), ClickPattern(clicks->users.lines)};
}

NewUsers fold_in(const Observations& observations, const Doubles& components, double regularization,
                 double confidence, double exponent, const Settings& settings) {
  const Matrix items = to_matrix(components);
  std::optional<ClickLines> users;
  FoldedUsers folded;
  Session(settings).run(kWorkForAClick * observations.count(), [&] {
    users.emplace(observations.collect().rows, items.rows());
    folded = fold_in_clicks(*users, items, regularization, confidence, exponent);
  });
  return {to_array(folded.factors), std::sqrt(std::max(folded.loss, 0.0)),
          ClickPattern(users->lines)};
}

}  // namespace

void bind_implicit(py::module_& module) {
  using namespace py::literals;
  py::class_<ClickPattern>(module, "ClickPattern")
      .def_readonly("starts", &ClickPattern::starts)
      .def_readonly("items", &ClickPattern::items);
  py::class_<ImplicitAnswer>(module, "ImplicitAnswer")
      .def_readonly("report", &ImplicitAnswer::report)
      .def_readonly("factors", &ImplicitAnswer::factors)
      .def_readonly("regularization", &ImplicitAnswer::regularization)
      .def_readonly("confidence", &ImplicitAnswer::confidence)
      .def_readonly("exponent", &ImplicitAnswer::exponent)
      .def_readonly("seen", &ImplicitAnswer::seen);
  py::class_<NewUsers>(module, "NewUsers")
      .def_readonly("factors", &NewUsers::factors)
      .def_readonly("residual", &NewUsers::residual)
      .def_readonly("seen", &NewUsers::seen);
  module.def("fit_implicit", fit, "clicks"_a, "rank"_a, "regularization"_a, "confidence"_a,
             "exponent"_a, "settings"_a);
  module.def("fold_in_clicks", fold_in, "clicks"_a, "components"_a, "regularization"_a,
             "confidence"_a, "exponent"_a, "settings"_a);
}

}  // namespace ff
