// Robust PCA, and the single passes that remote workers run for it.
#include "problems/robust/robust.hpp"

#include "bindings/matrices.hpp"

namespace ff {
namespace {

// Rows that other processes hold: a Python object has each of them run `trim` below.
class RemoteResiduals final : public Residuals {
 public:
  explicit RemoteResiduals(const py::object& shards) : shards_(shards) {
    std::tie(rows, cols) = shards.attr("shape").cast<std::pair<Index, Index>>();
    precision = shards.attr("single").cast<bool>() ? kRounding<float> : kRounding<double>;
  }

  void trim(const Approximant& fit, const Limits& limits, const Approximant& multipliers,
            Trimmed& out) const override {
    const py::gil_scoped_acquire gil;
    const auto [by_row, by_column] =
        shards_
            .attr("trim")(gain, precision < kRounding<float>, limits.clip, to_array(fit.left),
                          to_array(fit.right), to_array(limits.rows), to_array(limits.cols),
                          to_array(multipliers.left), to_array(multipliers.right))
            .cast<std::pair<Doubles, Doubles>>();
    out = {to_matrix(by_row), to_matrix(by_column)};
  }

  std::vector<double> sample() const override {
    const py::gil_scoped_acquire gil;
    return shards_.attr("sample")().cast<std::vector<double>>();
  }

  bool sharpen() override {
    const py::gil_scoped_acquire gil;
    if (precision < kRounding<float> || !shards_.attr("integers").cast<bool>()) return false;
    precision = kRounding<double>;
    return true;
  }

  Limits cuts(const Approximant&, double) const override {
    throw std::invalid_argument(
        "method \"gd\" needs whole columns, which a Dask array in row chunks does not give; use "
        "method=\"auto\"");
  }
  Outliers outliers(const Approximant&, const Limits&) const override {
    throw std::logic_error("each chunk lists its own outliers");
  }

 private:
  py::handle shards_;
};

using Gains = std::optional<std::pair<Doubles, Doubles>>;  // by row and by column

std::unique_ptr<Residuals> residuals_of(const Observations& data, const Gains& gains = {}) {
  auto residuals = data.matrix
                       ? dense_residuals(*data.matrix, data.observed ? &*data.observed : nullptr)
                       : sampled_residuals(data.collect());
  if (gains) residuals->rescale(to_vector(gains->first), to_vector(gains->second));
  return residuals;
}

py::dict describe(RobustResult& result) {
  py::dict answer;
  answer["result"] = MatrixResult(std::move(result));
  answer["limits"] = py::make_tuple(to_array(std::move(result.limits.rows)),
                                    to_array(std::move(result.limits.cols)));
  answer["gains"] = result.row_gain.size() == 0
                        ? py::object(py::none())
                        : py::make_tuple(to_array(std::move(result.row_gain)),
                                         to_array(std::move(result.col_gain)));
  answer["kept_share"] = result.kept_share;
  return answer;
}

// `source` is a tuple of observations, or the object that stands for remote ones.
py::dict separate_matrix(const py::object& source, std::optional<int> feature_axis,
                         MatrixRequest request, const Settings& settings) {
  Session session(settings);
  request.controls = session.controls();
  std::optional<Observations> local;
  std::unique_ptr<Residuals> data;
  if (py::isinstance<Observations>(source))
    local = source.cast<Observations>();
  else
    data = std::make_unique<RemoteResiduals>(source);
  RobustResult result;
  session.run(local ? 4 * local->count() : 0, [&] {
    if (local) data = residuals_of(*local);
    result = separate(*data, request,
                      !feature_axis   ? FeatureAxis::kNone
                      : *feature_axis ? FeatureAxis::kColumns
                                      : FeatureAxis::kRows);
  });
  return describe(result);
}

py::dict fold_in_robustly(const Observations& observations, const Gains& gains,
                          const Doubles& right, const Doubles& right_limits, double size,
                          bool rows_differ_in_units, const Settings& settings) {
  Session session(settings);
  const Matrix basis = to_matrix(right);
  const Vector limits = to_vector(right_limits);
  RobustResult result;
  session.run(4 * observations.count(), [&] {
    result = separate_new_rows(*residuals_of(observations, gains), basis, limits, size,
                               rows_differ_in_units, session.controls().tol);
  });
  return describe(result);
}

py::tuple list_outliers(const Observations& observations, const Gains& gains, double gain,
                        const Doubles& left, const Doubles& right, const Doubles& row_limits,
                        const Doubles& col_limits, const Settings& settings) {
  const Matrix u = to_matrix(left) * gain, v = to_matrix(right);
  const Limits limits{to_vector(row_limits) * gain, to_vector(col_limits) * gain};
  Outliers found;
  Session(settings).run(4 * observations.count(), [&] {
    const auto data = residuals_of(observations, gains);
    data->gain = gain;
    data->sharpen();
    found = data->outliers({u, v}, limits);
    Vector::Map(found.values.data(), std::ssize(found.values)) /= gain;
  });
  const Index count = std::ssize(found.values), starts = std::ssize(found.starts);
  return py::make_tuple(surrender(std::move(found.values), count),
                        surrender(std::move(found.columns), count),
                        surrender(std::move(found.starts), starts));
}

py::tuple trim_once(const Observations& observations, double gain, bool sharp, bool clip,
                    const Doubles& left, const Doubles& right, const Doubles& row_limits,
                    const Doubles& col_limits, const Doubles& left_multipliers,
                    const Doubles& right_multipliers, const Settings& settings) {
  const Matrix u = to_matrix(left), v = to_matrix(right), p = to_matrix(left_multipliers),
               q = to_matrix(right_multipliers);
  const Limits limits{to_vector(row_limits), to_vector(col_limits), clip};
  Trimmed out;
  Session(settings).run(observations.count(), [&] {
    const auto data = residuals_of(observations);
    data->gain = gain;
    if (sharp) data->sharpen();
    data->trim({u, v}, limits, {p, q}, out);
  });
  return py::make_tuple(to_array(out.rows), to_array(out.cols));
}

std::vector<double> sample_entries(const Observations& observations, const Settings& settings) {
  std::vector<double> sizes;
  Session(settings).run(observations.count(),
                        [&] { sizes = residuals_of(observations)->sample(); });
  return sizes;
}

void hard_threshold(const py::array& matrix, double fraction, py::array& out,
                    const Settings& settings) {
  const MatrixView view = view_of(matrix);
  void* target = out.mutable_data();
  Session(settings).run(4.0 * matrix.size(), [&] {
    const Matrix no_left(view.rows, 0), no_right(view.cols, 0);
    const Limits limits = dense_residuals(view, nullptr)->cuts({no_left, no_right}, fraction);
    view.storage == kFloat32 ? keep_outliers(view, limits, static_cast<float*>(target))
                             : keep_outliers(view, limits, static_cast<double*>(target));
  });
}

}  // namespace

void bind_robust(py::module_& module) {
  module.def("separate", separate_matrix);
  module.def("separate_new_rows", fold_in_robustly);
  module.def("outliers", list_outliers);
  module.def("trim", trim_once);
  module.def("sample", sample_entries);
  module.def("hard_threshold", hard_threshold);
}

}  // namespace ff
