#include "problems/robust/rehearsal.hpp"

#include <cmath>

#include "problems/robust/step.hpp"
#include "problems/robust/units.hpp"
#include "problems/robust/user_form.hpp"

namespace ff {
namespace {

// The first-order error stands if the entries are ample, or if it is small and no line lags.
// Calibrated on random problems of 15 to 150 lines a side.
constexpr double kAmpleEntries = 30;  // for each unknown
constexpr double kAmpleLeverage = 0.15;
constexpr double kSmallError = 0.02;

// A rehearsal works on a dense copy, of at most 32 MB.
constexpr double kMostEntries = 1 << 22;
constexpr Index kMostIterations = 400;

enum class Resampling {
  kFlipSigns,  // of the kept residuals, which leaves uneven noise where it is (a wild bootstrap)
  kShuffle     // all residuals, which moves the outliers to other places
};

// The transpose of the made-up matrix, with NaN for a gap.
Matrix replica(const Separation& job, Outliers residuals, Resampling resampling, Random& random) {
  const double inflation = 1 / std::sqrt(job.spare_share(job.unknowns()));
  std::vector<double>& values = residuals.values;
  for (Index i = 0; i < job.data.rows; ++i) {
    for (Index e = residuals.starts[i]; e < residuals.starts[i + 1]; ++e) {
      const double limit = std::max(job.limits.rows[i], job.limits.cols[residuals.columns[e]]);
      if (std::abs(values[e]) <= limit) values[e] *= random.below(2) ? inflation : -inflation;
      values[e] = std::clamp(values[e], -1e30, 1e30);
    }
  }
  if (resampling == Resampling::kShuffle) {
    for (Index e = std::ssize(values); e > 1; --e)
      std::swap(values[e - 1], values[random.below(e)]);
  }
  const Matrix fitted = Algebra<double>::times(job.right, job.left.transpose());
  Matrix made = Matrix::Constant(job.data.cols, job.data.rows, NAN);
  for (Index i = 0; i < job.data.rows; ++i) {
    for (Index e = residuals.starts[i]; e < residuals.starts[i + 1]; ++e) {
      made(residuals.columns[e], i) = fitted(residuals.columns[e], i) + values[e];
    }
  }
  return made;
}

double squared_distance(const Separation& job, const Matrix& made, const Splitter& split,
                        Random random) {
  const MatrixView view{
      reinterpret_cast<const char*>(made.data()), kFloat64, false, made.cols(), made.rows(),
      made.rows() * Index(sizeof(double))};
  const std::unique_ptr<Residuals> data = dense_residuals(view, nullptr);
  data->transposed = job.data.transposed;
  RobustRequest request = job.request;
  request.start = Start::kAuto;
  request.controls.tol = 2 * relative_goal(request.controls.tol, job.data);
  if (request.noise) *request.noise *= job.data.gain;
  Monitor monitor = job.monitor.aside(kMostIterations);
  Separation start(*data, request, monitor, random);
  choose_unit(start);
  start.count_entries();
  start.least_limit = job.least_limit * data->gain;

  Factors landed = user_factors(split(std::move(start)));
  if (data->transposed)
    landed = Factors::of<double>(landed.right_as<double>(), landed.left_as<double>());
  return square(distance(landed, Factors::of<double>(job.left, job.right)));
}

}  // namespace

bool needs_rehearsal(const Separation& job, const Uncertainty& uncertainty) {
  if (job.area() > kMostEntries || job.rank() == 0 || job.has_scene || !job.expects_outliers())
    return false;
  const double leverage =
      std::max(uncertainty.rows.leverage.maxCoeff(), uncertainty.cols.leverage.maxCoeff());
  if (job.kept() > kAmpleEntries * job.unknowns() && leverage < kAmpleLeverage) return false;
  if (uncertainty.squared_error() > square(kSmallError) * product_energy(job.left, job.right))
    return true;
  if (job.is_exact()) return false;
  return std::ranges::any_of(kAxes, [&](Axis axis) {
    Levels levels;
    levels.update(job.sums(axis), job.seen(axis), 0);
    return levels.worst > Levels::kLag * levels.usual;
  });
}

double rehearse(const Separation& job, const Splitter& split) {
  const Outliers residuals =
      job.data.outliers({job.left, job.right}, Limits::uniform(job.data.rows, job.data.cols, -1));
  Random random = job.random;
  double total = 0;
  for (const Resampling resampling : {Resampling::kFlipSigns, Resampling::kShuffle}) {
    const Matrix made = replica(job, residuals, resampling, random);
    total += squared_distance(job, made, split, random.fork());
  }
  return total / 2;
}

}  // namespace ff
