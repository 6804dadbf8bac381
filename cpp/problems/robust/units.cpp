#include "problems/robust/units.hpp"

#include <cmath>
#include <stdexcept>

#include "problems/robust/step.hpp"
#include "problems/robust/user_form.hpp"

namespace ff {
namespace {

// Sizes, over the median one, that random factors do not reach.
struct Unevenness {
  double tail;  // the share of the lines at either end that may lie further out
  double above, below;
};
// One large feature is enough to show a unit of its own. A few large samples are more likely to be
// outliers, and a few bright pixels to be lamps.
constexpr Unevenness kFeatures{0, 8, 1.0 / 50}, kSamples{0.05, 5, 1.0 / 50};
constexpr double kSmallestLines = 0.02;  // a further share at the low end, small by chance
constexpr double kLeastEntries = 8;      // to tell the size of a line

// A count this many steps from its mean is no outlier: at a mean of one half, Poisson's law puts
// one count in 6,000 beyond it.
constexpr double kCountLimit = 4;

// A pass at a fixed limit is cheap, and shows whether any line is far from the rest.
bool may_be_uneven(Separation& job) {
  constexpr double kProbeLimit = 16, kHighLevel = 3, kLowLevel = 1.0 / 8;
  job.limits = Limits::uniform(job.data.rows, job.data.cols, kProbeLimit);
  job.pass({job.left, job.right});
  for (const Axis axis : kAxes) {
    Levels levels;
    levels.update(job.sums(axis), job.seen(axis), 0);
    const auto level = levels.of_line.array();
    const double spared = job.request.video ? kSamples.tail * level.size() : 0;
    if ((level > kHighLevel * levels.usual).count() > spared) return true;
    if ((level > 0 && level < kLowLevel * levels.usual).count() > spared) return true;
  }
  return false;
}

// All 1 unless the sizes are uneven.
Vector gains_for(const Vector& sizes, const Vector& counts, Unevenness uneven) {
  const auto known = sizes.array() > 0 && counts.array() >= kLeastEntries;
  std::vector<double> values;
  for (Index line = 0; line < sizes.size(); ++line) {
    if (known[line]) values.push_back(sizes[line]);
  }
  if (values.empty()) return Vector::Ones(sizes.size());
  const double middle = quantile(values, 0.499);  // of two, the lower
  if (quantile(values, 1 - uneven.tail) < uneven.above * middle &&
      quantile(values, kSmallestLines + uneven.tail) > uneven.below * middle) {
    return Vector::Ones(sizes.size());
  }
  return known.select(gains_towards(middle, sizes), 1);
}

// Limits follow the misfit down, which assumes noise without ties. Low counts are mostly 0 or 1
// step and sometimes 2: their median fits most of them exactly, and would make outliers of all the
// rest. Returns the step if the magnitudes are of that kind.
std::optional<double> step_of_low_counts(const std::vector<double>& sizes) {
  constexpr double kOnLattice = 0.75;       // of those above one step; the others may be outliers
  constexpr double kWithinRounding = 1e-3;  // of a step
  double step = INFINITY;
  for (const double size : sizes) {
    if (size > 0) step = std::min(step, size);
  }
  Index higher = 0, multiples = 0, twos = 0, ones = 0;
  for (const double size : sizes) {
    const double count = std::round(size / step);
    const bool is_multiple = std::abs(size / step - count) < kWithinRounding;
    higher += size > step;
    multiples += is_multiple && count > 1;
    ones += is_multiple && count == 1;
    twos += is_multiple && count == 2;
  }
  const bool are_low = 2 * higher <= std::ssize(sizes) && twos > 0 && ones > twos / 2;
  if (!are_low || (multiples < kOnLattice * higher && ones < higher)) return std::nullopt;
  return step;
}

double strength(const Vector& gains) { return gains.array().log().abs().mean(); }

}  // namespace

Vector gains_towards(double usual, const Vector& sizes) {
  const auto size = sizes.array();
  return (size > 0).select(size.max(usual / 2).min(2 * usual) / size, 1).max(1e-30).min(1e30);
}

bool choose_unit(Separation& job) {
  std::vector<double> sizes = job.data.sample();
  if (sizes.empty()) throw std::invalid_argument("M has no observed entry; expected at least one");
  const std::optional<double> step = step_of_low_counts(sizes);
  std::erase(sizes, 0.0);
  if (sizes.empty()) return false;
  const double smallest = job.data.precision > 1e-10 ? 1e-36 : 1e-300;  // whose inverse is in range
  job.data.gain = 1 / std::max(quantile(sizes, 1 - kAboveSize), smallest);
  if (step && job.request.noise != 0.0) job.least_limit = kCountLimit * *step * job.data.gain;
  return true;
}

void even_out_entries(Separation& job) {
  constexpr int kMostRounds = 3;
  // A declared noise is the same everywhere, counts share their step, and without outliers this is
  // plain PCA.
  if (job.request.noise.value_or(0) > 0 || job.least_limit > 0 || !job.expects_outliers()) return;
  if (!may_be_uneven(job)) return;
  const auto gains = [&](Axis axis, const Vector& sizes) {
    const bool are_features = axis != sample_axis(job.data) && !job.request.video;
    return gains_for(sizes, job.seen(axis), are_features ? kFeatures : kSamples);
  };
  // Uneven columns make the rows look uneven too, so the worse side goes first.
  for (int round = 0; round < kMostRounds; ++round) {
    const Limits sizes = job.data.cuts({job.left, job.right}, kAboveSize);
    job.monitor.count_passes(2);
    Vector rows = gains(Axis::kRows, sizes.rows), cols = gains(Axis::kColumns, sizes.cols);
    if (strength(rows) + strength(cols) == 0) return;
    (strength(rows) > strength(cols) ? cols : rows).setOnes();
    job.data.rescale(rows, cols);
  }
}

bool even_out_noise(Separation& job) {
  // Ratios: a change of gain worth another descent; one so near to undoing a gain that it does; and
  // a misfit, over the exact one, that says nothing about noise.
  constexpr double kWorthwhile = 2.5, kNear = 10, kNoiseless = 1e3;
  if (!job.data.has_line_gains() || job.misfit() <= kNoiseless * job.exact_misfit()) return false;
  const auto change = [](const Vector& gains, const Matrix& sums,
                         const Vector& observed) -> Vector {
    Levels levels;
    levels.update(sums, observed, 0);
    const auto undo = gains.array().inverse();
    const Eigen::ArrayXd wanted =
        (levels.usual / levels.of_line.array()).min(undo.max(1)).max(undo.min(1));
    // A line that counts for too little is fitted badly, which hides how quiet it is.
    const auto is_near = (wanted / undo).log().abs() < std::log(kNear);
    return (observed.array() > 0 && wanted.log().abs() > std::log(kWorthwhile))
        .select(is_near.select(undo, wanted), 1);
  };
  const Vector rows = change(job.data.row_gain, job.trimmed.rows, job.observed.rows),
               cols = change(job.data.col_gain, job.trimmed.cols, job.observed.cols);
  if (strength(rows) + strength(cols) == 0) return false;
  job.data.rescale(rows, cols);
  job.left = rows.asDiagonal() * job.left;
  job.right = cols.asDiagonal() * job.right;
  return true;
}

double noise_unit(const Separation& job) {
  if (!job.data.has_line_gains()) return 1 / job.data.gain;
  const auto rms = [](const Vector& gains, const Matrix& sums) {
    const Vector energy = tally(sums, kEnergy).array() + 1e-300;
    return std::sqrt(energy.dot(gains.cwiseAbs2().cwiseInverse()) / energy.sum());
  };
  return rms(job.data.row_gain, job.trimmed.rows) * rms(job.data.col_gain, job.trimmed.cols) /
         job.data.gain;
}

}  // namespace ff
