#include "problems/robust/robust.hpp"

#include <cmath>
#include <stdexcept>

#include "problems/robust/units.hpp"

namespace ff {
namespace {

std::optional<std::string> find_ambiguity(const Separation& job) {
  const double observed = job.observed.rows.sum(), share = 1 - job.kept() / observed,
               misfit = job.misfit() / job.size;
  const bool exact = job.misfit() <= std::max(30 * job.exact_misfit(), 1e-7 * job.size);
  const MatrixRequest& request = job.request;
  if (request.noise == 0.0 && !exact) {
    return format(
        "noise_std=0 declares the data exact, but rank %td leaves a misfit of %.3g (tol=%.3g): "
        "there are too many outliers to tell apart, or the rank is higher; leave noise_std or rank "
        "unset",
        job.rank(), misfit, request.controls.tol);
  }
  if (const double found = job.misfit() / job.data.gain;
      request.noise.value_or(0) > 0 && found > 2 * *request.noise) {
    return format(
        "the misfit suggests noise of %.3g, over twice noise_std=%.3g; raise the rank, or leave "
        "noise_std unset",
        found, *request.noise);
  }
  if (const double most = std::min(0.55, 2.1 * request.outlier_fraction.value_or(1) + 0.02);
      share > most) {
    return format(
        "%.1f%% of the entries are outliers, over the %.1f%% at which the split can be trusted; "
        "raise the rank or outlier_fraction",
        100 * share, 100 * most);
  }
  if (job.kept() < 1.5 * job.unknowns()) {
    return format(
        "%.0f clean entries are too few to tell outliers from a matrix of rank %td, which has %.0f "
        "degrees of freedom; it takes 1.5 times that: lower the rank",
        job.kept(), job.rank(), job.unknowns());
  }
  const auto spoiled = [](const Matrix& sums, const Vector& seen) {
    return double((Separation::tally(sums, kKept).array() < seen.array()).count());
  };
  const bool is_block = 2 * share * observed > spoiled(job.trimmed.rows, job.observed.rows) *
                                                   spoiled(job.trimmed.cols, job.observed.cols);
  if (job.rank() == 0 && exact && share > 0 && (request.rank || is_block)) {
    return "most entries are exactly zero, so the others could be outliers or a sparse matrix of "
           "low rank; the split is not identifiable";
  }
  const double fitted = std::sqrt(std::max(0.0, square(job.size) - square(job.misfit())));
  if (const double error = job.misfit() * std::sqrt(job.unknowns() / job.kept());
      !exact && request.method.automatic() && (job.rank() == 0 || error > 0.5 * fitted)) {
    return format(
        "no low-rank part stands clear of the rest (rank %td, misfit %.3g): over about 40%% of the "
        "entries are outliers, or the noise is too strong",
        job.rank(), misfit);
  }
  for (const bool by_rows : {true, false}) {
    if (job.rank() == 0) break;
    const char* name = by_rows ? "row" : "column";
    Index line = 0;
    const double leverage = Algebra<double>::basis_for(by_rows ? job.left : job.right)
                                .rowwise()
                                .squaredNorm()
                                .maxCoeff(&line);
    if (leverage > 0.98) {
      return format(
          "%s %td has a component nearly to itself (leverage %.3f, over 0.98), which could as well "
          "be outliers; the split is not identifiable: lower the rank, or rescale or drop that %s",
          name, line, leverage, name);
    }
    const auto kept =
        Separation::tally(by_rows ? job.trimmed.rows : job.trimmed.cols, kKept).array();
    const auto seen = (by_rows ? job.observed.rows : job.observed.cols).array();
    const double fewest =
        (seen >= (request.noise == 0.0 ? 0 : 1)).select(kept, INFINITY).minCoeff(&line);
    if (exact && fewest <= job.rank()) {
      return format(
          "%s %td has %.0f clean entries, too few to check rank %td; observe more of it, or drop "
          "it",
          name, line, fewest, job.rank());
    }
  }
  return std::nullopt;
}

}  // namespace

void Separation::pass(const Approximant& multipliers) {
  data.trim({left, right}, limits, multipliers, trimmed);
  monitor.count_passes(1);
}

Factors Separation::in_user_units() const {
  Factors factors = data.has_line_gains()
                        ? Factors::of<double>(data.row_gain.cwiseInverse().asDiagonal() * left,
                                              data.col_gain.cwiseInverse().asDiagonal() * right)
                        : Factors::of<double>(left, right);
  factors.scale(1 / data.gain);
  return factors;
}

RobustResult separate(Residuals& data, const MatrixRequest& request, FeatureAxis features) {
  Separation job{data,
                 request,
                 Monitor(request.controls),
                 Random(request.controls.seed),
                 Matrix(data.rows, 0),
                 Matrix(data.cols, 0)};
  std::vector<double> sizes = data.sample();
  if (sizes.empty()) throw std::invalid_argument("M has no observed entry; expected at least one");
  std::erase(sizes, 0.0);
  RobustResult result;
  result.limits = {Vector::Zero(data.rows), Vector::Zero(data.cols)};
  if (sizes.empty()) {
    result.factors = job.in_user_units();
    result.factors.pad_to(request.rank.value_or(0));
    result.report = unjudged(job.monitor, 0, Status::kConverged, "every observed entry is zero");
    return result;
  }
  data.gain = 1 / std::max(quantile(sizes, 0.4), data.precision > 1e-10 ? 1e-36 : 1e-300);

  // Nothing is beyond these limits, so this pass counts the entries.
  job.limits = {Vector::Constant(data.rows, INFINITY), Vector::Zero(data.cols)};
  job.pass({job.left, job.right});
  job.observed = {Separation::tally(job.trimmed.rows, kKept),
                  Separation::tally(job.trimmed.cols, kKept)};

  const bool automatic = request.method.automatic();
  std::optional<std::string> ambiguity =
      automatic ? separate_automatically(job, features) : separate_as_published(job);
  if (!ambiguity && !job.monitor.halted()) ambiguity = find_ambiguity(job);

  const bool exact = job.misfit() <= 30 * job.exact_misfit();
  const double found = exact ? 0
                             : job.misfit() /
                                   std::sqrt(std::max(0.1, 1 - job.unknowns() / job.kept())) *
                                   noise_unit(job);
  result.noise = request.noise.value_or(found);
  result.row_gain = data.row_gain, result.col_gain = data.col_gain;
  result.kept_share = std::max(1.0, job.kept()) / job.area();
  const double floor = std::max(100 * job.exact_misfit(), automatic ? 0 : 5 * job.misfit());
  result.limits = {(kReportingMargin * job.limits.rows).cwiseMax(floor) / data.gain,
                   kReportingMargin * job.limits.cols / data.gain};
  if (!automatic)
    result.limits = {Vector::Constant(data.rows, floor / data.gain), Vector::Zero(data.cols)};
  const std::string summary =
      format("converged to a misfit of %.3g at rank %td, with %.2f%% of the entries set aside",
             job.misfit() / job.size, job.rank(), 100 * (1 - job.kept() / job.observed.rows.sum()));
  result.report =
      unjudged(job.monitor, job.misfit() / job.size,
               ambiguity ? Status::kAmbiguous : Status::kConverged, ambiguity.value_or(summary));
  result.factors = job.in_user_units();
  if (automatic) result.factors.balance(job.rank());
  result.factors.pad_to(request.rank.value_or(0));
  return result;
}

template <class T>
void keep_outliers(const MatrixView& matrix, const Limits& limits, T* out) {
  const Eigen::VectorX<T> col_limits = limits.cols.cast<T>();
  parallel_ranges(matrix.rows, ceil_div(kVectorGrain, matrix.cols), [&](Range range) {
    for (Index i = range.begin; i < range.end; ++i) {
      const T *row = reinterpret_cast<const T*>(matrix.data + i * matrix.stride),
              *limit = col_limits.data();
      const T own = limits.rows[i];
      T* target = out + i * matrix.cols;
#pragma omp simd
      for (Index j = 0; j < matrix.cols; ++j) {
        const T value = row[j], column = limit[j];
        target[j] = std::abs(value) > (own > column ? own : column) ? value : 0;
      }
    }
  });
}

template void keep_outliers(const MatrixView&, const Limits&, float*);
template void keep_outliers(const MatrixView&, const Limits&, double*);

}  // namespace ff
