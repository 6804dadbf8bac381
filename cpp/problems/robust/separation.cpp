#include "problems/robust/separation.hpp"

#include "problems/robust/user_form.hpp"

namespace ff {
namespace {

// A sample whose limit is over this many usual ones is full of outliers, not merely noisy.
constexpr double kWidestSample = 4;

// The published method keeps no limits, so its outliers are the residuals over this many misfits.
constexpr double kPublishedLimit = 5;

void cap(Vector& limits) {
  std::vector<double> positive(limits.begin(), limits.end());
  std::erase(positive, 0.0);
  if (!positive.empty()) limits = limits.cwiseMin(kWidestSample * median(positive));
}

}  // namespace

double product_energy(const Matrix& a, const Matrix& b) {
  return Algebra<double>::inner(a, a).cwiseProduct(Algebra<double>::inner(b, b)).sum();
}

void Split::count_entries() {
  if (data.is_complete) {
    observed = {Vector::Constant(data.rows, data.cols), Vector::Constant(data.cols, data.rows)};
    trimmed = {Matrix::Zero(data.rows, kTallies), Matrix::Zero(data.cols, kTallies)};
    limits = Limits::uniform(data.rows, data.cols, 0);
    return;
  }
  const Matrix no_left(data.rows, 0), no_right(data.cols, 0);
  limits = Limits::uniform(data.rows, data.cols, INFINITY);
  data.trim({no_left, no_right}, limits, {no_left, no_right}, trimmed);
  observed = {tally(trimmed.rows, kKept), tally(trimmed.cols, kKept)};
}

Separation::Separation(Residuals& data, const RobustRequest& request, Monitor& monitor,
                       Random random)
    : Split{data, Matrix(data.rows, 0), Matrix(data.cols, 0)},
      request(request),
      monitor(monitor),
      random(random) {}

void Separation::pass(const Approximant& multipliers) {
  data.trim({left, right}, limits, multipliers, trimmed);
  monitor.count_passes(1);
}

bool Separation::step() {
  return monitor.step(misfit() / size, [&] { return user_factors(*this).snapshot(); });
}

Limits Separation::reporting_limits() const {
  const double least = kLeastOutlier * exact_misfit();
  if (!request.method.automatic()) {
    return Limits::uniform(data.rows, data.cols, std::max(least, kPublishedLimit * misfit()));
  }
  Limits wider{(kReportingMargin * limits.rows).cwiseMax(least),
               (kReportingMargin * limits.cols).cwiseMax(least)};
  cap(data.transposed ? wider.cols : wider.rows);
  return wider;
}

Outliers Separation::outliers() const {
  if (!expects_outliers()) return {std::vector<std::int64_t>(data.rows + 1), {}, {}};
  monitor.count_passes(1);
  return data.outliers({left, right}, reporting_limits());
}

Separation Separation::at_rank_zero() {
  Separation fresh(data, request, monitor, random.fork());
  fresh.observed = observed;
  fresh.least_limit = least_limit;
  return fresh;
}

}  // namespace ff
