// The plan of a robust PCA: descend; if the outliers lie in a patch, try the rival that calls them
// signal; measure the error; and if a narrow table shows no low rank, fit its covariance instead.
#include "problems/robust/robust.hpp"

#include <cmath>
#include <stdexcept>

#include "problems/robust/evidence.hpp"
#include "problems/robust/growth.hpp"
#include "problems/robust/rehearsal.hpp"
#include "problems/robust/table.hpp"
#include "problems/robust/units.hpp"
#include "problems/robust/user_form.hpp"

namespace ff {
namespace {

constexpr Advice kAdvice{
    .more_data = "add samples",
    .check_model = "check that the data have a part of low rank and under 40% outliers"};

// A finished descent.
struct Answer {
  Separation job;
  Outliers outliers;
  std::optional<DensePatch> patch;

  explicit Answer(Separation finished) : job(std::move(finished)), outliers(job.outliers()) {
    // In a video a patch is what the foreground looks like.
    const bool is_suspect = job.request.method.automatic() && !job.request.video;
    if (is_suspect && !job.monitor.halted()) patch = find_patch(job, outliers);
  }
};

void descend_in_even_units(Separation& job) {
  constexpr int kMostRescalings = 4;
  descend_automatically(job);
  for (int round = 0; round < kMostRescalings; ++round) {
    if (job.monitor.halted() || !even_out_noise(job)) break;
    descend_automatically(job);
  }
}

// The entries that a fit explains to within a limit, less those that its unknowns could absorb. A
// line whose estimate is within the limit uses none.
double consensus(const Separation& job, double limit) {
  Separation probe = job;
  probe.limits = Limits::uniform(job.data.rows, job.data.cols, limit);
  probe.pass({Matrix(job.data.rows, 0), Matrix(job.data.cols, 0)});
  const auto lines_in_use = [&](const Matrix& own, const Matrix& other) {
    const Matrix weighted = Algebra<double>::times(own, Algebra<double>::inner(other, other));
    return (weighted.cwiseProduct(own).rowwise().sum().array() > square(limit)).count();
  };
  if (job.rank() == 0) return probe.kept();
  return probe.kept() -
         job.rank() * (lines_in_use(job.left, job.right) + lines_in_use(job.right, job.left));
}

double usual_limit(const Separation& job) {
  const Vector limits = job.reporting_limits().rows;
  std::vector<double> values(limits.begin(), limits.end());
  return median(values);
}

// The entries of a fit with a patch of outliers may be mostly zero, and so may those of one whose
// units leave much of it unexplained: the sizes of its lines then tell how sparse they are.
bool deserves_a_rival(const Answer& answer) {
  constexpr double kLargeMisfit = 0.1;  // relative
  const Separation& job = answer.job;
  if (job.request.video || job.monitor.halted() || answer.outliers.values.empty()) return false;
  return answer.patch || (job.data.has_line_gains() && job.misfit() > kLargeMisfit * job.size);
}

// A descent from the side of least squares, without units. Returns it if it explains more entries.
std::optional<Separation> find_rival(Answer& answer) {
  constexpr double kWide = 4;  // times the root mean square of the estimate
  Residuals& data = answer.job.data;
  const Vector row_gain = line_gains(data, Axis::kRows),
               col_gain = line_gains(data, Axis::kColumns);
  Separation first = answer.job;
  first.left = row_gain.cwiseInverse().asDiagonal() * first.left;
  first.right = col_gain.cwiseInverse().asDiagonal() * first.right;
  const bool has_gains = data.has_line_gains();
  if (has_gains) data.rescale(row_gain.cwiseInverse(), col_gain.cwiseInverse());

  const double fitted = std::sqrt(product_energy(first.left, first.right) / first.area());
  Separation rival = answer.job.at_rank_zero();
  descend_automatically(rival, answer.patch ? std::max(answer.patch->reach, fitted)
                                            : kWide * (fitted + first.misfit()));
  const double limit = std::min(usual_limit(first), usual_limit(rival));
  if (!rival.monitor.halted() && consensus(rival, limit) > consensus(first, limit)) return rival;
  if (has_gains) data.rescale(row_gain, col_gain);
  return std::nullopt;
}

Answer find_answer(Separation job) {
  const RobustRequest& request = job.request;
  if (!request.method.automatic()) {
    descend_as_published(job);
    return Answer(std::move(job));
  }
  even_out_entries(job);
  if (request.start == Start::kGiven) adopt_user_factors(job, request.init);
  descend_in_even_units(job);
  Answer first(std::move(job));
  if (!deserves_a_rival(first)) return first;
  std::optional<Separation> rival = find_rival(first);
  if (!rival) return first;
  return Answer(std::move(*rival));
}

// The real form of a complex matrix has twice its rank, unless the left factor is partly real. So
// the complex rank is at least half the real one, and takes in all that stands above the noise.
Index complex_rank(const Separation& job, const Vector& singular_values) {
  const double sides = std::sqrt(job.data.rows) + std::sqrt(job.data.cols / 2);
  const double noise_edge =
      2 * found_noise(job) * sides / std::sqrt(std::max(1.0, job.kept()) / job.area());
  const double rounding =
      kLeastOutlier * std::max(job.misfit() / job.size, job.data.precision) * singular_values[0];
  const double edge = job.is_exact() ? rounding : noise_edge;
  return std::max(ceil_div(job.rank(), 2), (singular_values.array() > edge).count());
}

// Of the rank that the user asked for, if any. What that cuts off adds to the uncertainty.
Factors final_factors(const Separation& job, std::optional<Index> rank, Uncertainty& uncertainty) {
  Factors factors = user_factors(job);
  if (job.data.complex && job.rank() > 0) {
    const Vector values = factors.balance(job.rank());
    const Index kept = std::min(values.size(), rank.value_or(complex_rank(job, values)));
    factors.balance(kept);
    const double lost = values.tail(values.size() - kept).stableNorm() / values.stableNorm();
    if (lost > 0) uncertainty.unexplained += square(lost) * product_energy(job.left, job.right);
  } else if (job.request.method.automatic()) {
    factors.balance(job.rank());
  }
  factors.pad_to(rank.value_or(0));
  return factors;
}

LowRankModel model_for_new_rows(const Separation& job, const Factors& factors) {
  // New rows get a gain of their own if more than this share of the fitted ones did.
  constexpr double kManyRows = 0.2;
  const Residuals& data = job.data;
  const Axis samples = sample_axis(data);
  const Limits limits = job.reporting_limits();
  const Vector row_gain = line_gains(data, samples);
  const double size = job.size / data.gain;
  const Matrix left = (row_gain / std::sqrt(size)).asDiagonal() * real_factors(factors).first;
  const double widest = (data.transposed ? limits.cols : limits.rows).maxCoeff();
  return {.col_gain = line_gains(data, other_axis(samples)),
          .col_limits = (data.transposed ? limits.rows : limits.cols) / data.gain,
          .widest_row_limit = widest / data.gain,
          .size = size,
          .rows_differ_in_units = (row_gain.array() != 1).count() > kManyRows * row_gain.size(),
          .left_metric = Algebra<double>::inverse(Algebra<double>::inner(left, left))};
}

// By the user's column, with `overall` as the root mean square.
Vector column_noise(const Separation& job, const Uncertainty& uncertainty, double overall) {
  const Axis axis = other_axis(sample_axis(job.data));
  const Vector noise = join_parts(
      job.data, uncertainty.of(axis).noise.cwiseSqrt().cwiseQuotient(line_gains(job.data, axis)));
  const double norm = noise.stableNorm() / std::sqrt(noise.size());
  if (!(norm > 0)) return Vector::Constant(noise.size(), overall);
  return noise / norm * overall;
}

// Widens the uncertainty by what the fit leaves out. A fit that raises no doubt is then
// rehearsed if need be, which may widen it further.
Evidence weigh(const Answer& answer, Uncertainty& uncertainty) {
  const Separation& job = answer.job;
  double structured = job.is_exact();  // the share of the misfit that is not noise
  if (job.rank() == job.request.rank && !job.is_exact() && !job.monitor.halted()) {
    structured = share_of_further_components(job);
  }
  uncertainty.unexplained += structured * square(job.misfit()) * job.area();
  const Evidence evidence = gather_evidence(job, answer.outliers, uncertainty, answer.patch);
  const bool is_open = job.request.method.automatic() && !job.monitor.halted() && !judge(evidence);
  if (!is_open || !needs_rehearsal(job, uncertainty)) return evidence;
  const double landed =
      rehearse(job, [](Separation start) { return find_answer(std::move(start)).job; });
  uncertainty.unexplained += std::max(0.0, landed - uncertainty.squared_error());
  return gather_evidence(job, answer.outliers, uncertainty, answer.patch);
}

// The request for the real form of the matrix.
RobustRequest in_real_form(const Residuals& data, RobustRequest request) {
  request.rank = real_rank(data, request.rank);
  return request;
}

}  // namespace

RobustResult separate(Residuals& data, const RobustRequest& user_request) {
  const RobustRequest request = in_real_form(data, user_request);
  Monitor monitor(request.controls);
  Separation start(data, request, monitor, Random(request.controls.seed));
  const bool is_blank = !choose_unit(start);
  start.count_entries();
  if (!data.is_complete) monitor.count_passes(1);
  if (is_blank) start.limits = Limits::uniform(data.rows, data.cols, 0);

  Answer answer = is_blank ? Answer(std::move(start)) : find_answer(std::move(start));
  const Separation& job = answer.job;
  Uncertainty uncertainty(job, answer.outliers);
  RobustResult result;
  result.factors = final_factors(job, user_request.rank, uncertainty);
  const Evidence evidence = is_blank ? Evidence{} : weigh(answer, uncertainty);
  if (!is_blank && may_be_a_table(job, judge(evidence).has_value())) {
    if (std::optional<RobustResult> table = separate_table(job)) return std::move(*table);
  }

  result.report = conclude(
      monitor, evidence, kAdvice,
      is_blank
          ? "every observed entry is zero"
          : format(
                "converged to a misfit of %.3g at rank %td, with %.2f%% of the entries set aside",
                evidence.misfit, result.factors.rank, 100 * evidence.split->outlier_share));
  result.noise = request.noise.value_or(found_noise(job) * (data.complex ? std::sqrt(2.0) : 1));
  result.col_noise = column_noise(job, uncertainty, result.noise);
  result.bars = uncertainty.in_user_units(data);
  result.has_gaps = job.entries() != job.area();
  result.model = model_for_new_rows(job, result.factors);
  result.outliers = user_outliers(data, std::move(answer.outliers));
  return result;
}

}  // namespace ff
