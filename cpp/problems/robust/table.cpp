// Expectation-maximisation for a multivariate t with missing cells (Little, 1988), in which each
// round also decides which cells are outliers and treats them as missing, as the cellwise minimum
// covariance determinant does (Raymaekers and Rousseeuw, 2024).
#include "problems/robust/table.hpp"

#include <cmath>

#include "problems/robust/cells.hpp"
#include "problems/robust/step.hpp"
#include "problems/robust/user_form.hpp"

namespace ff {
namespace {

using Math = Algebra<double>;

// A round costs rows * columns^2, on a copy of the table.
constexpr Index kMostColumns = 200;
constexpr double kMostCells = 1 << 25;
// With fewer rows for each column, a row has too much say in its own predictions.
constexpr Index kLeastRowsPerColumn = 4;
// A rank over this share of the columns leaves a row too few spare cells to find its outliers.
constexpr double kHighRank = 0.25;
// The covariance's breakdown point is a quarter of a column; this leaves a margin.
constexpr double kMostOutlyingCells = 0.2;

// In standard deviations of a column: the first round leaves out the cells beyond the first of
// these, and every round those beyond the second, whose squares would swamp the arithmetic.
constexpr double kFirstCutoff = 3.5, kAbsurd = 1e3;
constexpr double kQuartileRange = 1.349;  // of the normal distribution

constexpr double kRidge = 1e-6;  // keeps exactly dependent columns invertible
constexpr int kMostRounds = 40;
constexpr double kSettled = 2e-3;  // a change in the mean log conditional variance

// The user's table, one column for each of its rows, with NaN for a gap.
Matrix read_cells(Residuals& data) {
  data.sharpen();
  const Outliers entries = user_outliers(data, list_entries(data));
  Matrix cells = Matrix::Constant(data.transposed ? data.rows : data.cols,
                                  std::ssize(entries.starts) - 1, NAN);
  for (Index i = 0; i < cells.cols(); ++i) {
    for (Index e = entries.starts[i]; e < entries.starts[i + 1]; ++e) {
      cells(entries.columns[e], i) = entries.values[e];
    }
  }
  return cells;
}

// Medians and quartile ranges. A column that is mostly one value gets its mean deviation instead.
TableModel independent_columns(const Matrix& cells) {
  const Index width = cells.rows();
  TableModel model{Vector::Zero(width), Vector::Zero(width), Matrix::Identity(width, width)};
  parallel_for(width, [&](Index j) {
    std::vector<double> values(cells.row(j).begin(), cells.row(j).end());
    std::erase_if(values, [](double value) { return std::isnan(value); });
    if (values.empty()) return;
    model.centre[j] = median(values);
    model.scale[j] = (quantile(values, 0.75) - quantile(values, 0.25)) / kQuartileRange;
    if (model.scale[j] > 0) return;
    const auto deviations = Vector::Map(values.data(), values.size()).array() - model.centre[j];
    model.scale[j] = deviations.matrix().stableNorm() / std::sqrt(values.size());
  });
  model.scale = (model.scale.array() > 0)
                    .select(model.scale, kRidge * model.centre.cwiseAbs().maxCoeff() + 1e-300);
  return model;
}

// The table with its gaps and outliers predicted, in the model's units, laid out as the cells are.
struct Repair {
  Matrix values;
  Matrix variances;                          // of each cell, given the row's other clean cells
  Vector weights;                            // by row
  Matrix unknown;                            // the summed covariance of the predicted cells
  std::vector<std::vector<Index>> outliers;  // by row, ascending
};

Repair repair(const Matrix& cells, const TableModel& model, double cutoff) {
  const Index width = cells.rows(), rows = cells.cols();
  const Matrix precision = Math::inverse(model.covariance);
  const Matrix standard =
      model.scale.cwiseInverse().asDiagonal() * (cells.colwise() - model.centre);
  Repair result{(standard.array().abs() <= cutoff).select(standard, 0),
                Matrix(width, rows),
                Vector(rows),
                {},
                std::vector<std::vector<Index>>(rows)};
  const Matrix pulls = Math::times(result.values.transpose(), precision).transpose();
  const Vector conditional = precision.diagonal().cwiseInverse();
  result.unknown = parallel_sum(rows, ceil_div(kVectorGrain, 8 * width), [&](Range range) {
    Matrix unknown = Matrix::Zero(width, width);
    CellScreen screen(precision);
    for (Index i = range.begin; i < range.end; ++i) {
      if (i % 256 == 0) checkpoint();
      std::vector<Index> gaps;
      for (Index j = 0; j < width; ++j) {
        if (!(std::abs(standard(j, i)) <= cutoff)) gaps.push_back(j);
      }
      screen.screen(pulls.col(i), result.values.col(i), gaps);
      const std::vector<Index>& predicted = screen.unknown();
      result.values(predicted, i) -= screen.excess();
      result.weights[i] = 1 / screen.spread();
      result.variances.col(i) = screen.spread() * conditional;
      result.variances(predicted, i) = screen.spread() * screen.covariance().diagonal();
      unknown(predicted, predicted) += screen.covariance();
      for (const Index j : predicted) {
        if (!std::isnan(cells(j, i))) result.outliers[i].push_back(j);
      }
      std::ranges::sort(result.outliers[i]);
    }
    return unknown;
  });
  return result;
}

// Dividing by the sum of the weights speeds the iteration up (Kent, Tyler and Vardi, 1994). The
// correlations shrink as if one more row had independent cells.
void update(TableModel& model, const Repair& repaired) {
  const double total = repaired.weights.sum();
  const Vector mean = repaired.values * repaired.weights / total;
  const Matrix weighted =
      repaired.weights.cwiseSqrt().asDiagonal() * (repaired.values.colwise() - mean).transpose();
  model.centre += model.scale.cwiseProduct(mean);
  model.covariance = (Math::inner(weighted, weighted) + repaired.unknown) / total;
  model.covariance.diagonal() = model.covariance.diagonal().array() * (1 + 0.1 / total) + kRidge;
}

// The variance of each column that the others leave, as a share of its own.
Vector unexplained_shares(const TableModel& model) {
  return Math::inverse(model.covariance)
      .diagonal()
      .cwiseProduct(model.covariance.diagonal())
      .cwiseInverse();
}

Matrix in_user_units(const Matrix& values, const TableModel& model) {
  return ((model.scale.asDiagonal() * values).colwise() + model.centre).transpose();
}

// All but the factors and the report.
RobustResult describe(const Matrix& cells, const Matrix& estimate, const Repair& repaired,
                      const TableModel& model) {
  const Index width = cells.rows(), rows = cells.cols();
  RobustResult result;
  for (Index i = 0; i < rows; ++i) {
    for (const Index j : repaired.outliers[i]) {
      result.outliers.columns.push_back(j);
      result.outliers.values.push_back(cells(j, i) - estimate(i, j));
    }
    result.outliers.starts.push_back(std::ssize(result.outliers.values));
  }
  // A term for each column. The noise is a part of those, so its own term is zero.
  result.bars = {Matrix::Zero(rows + 1, width + 1), Matrix::Zero(width + 1, width + 1)};
  result.bars.rows.topLeftCorner(rows, width) = repaired.variances.cwiseSqrt().transpose();
  result.bars.rows.row(rows).head(width) = model.covariance.diagonal().cwiseSqrt();
  result.bars.cols.diagonal().head(width) = model.scale;
  result.bars.cols.row(width).head(width) = model.scale / std::sqrt(width);
  result.col_noise = Vector::Zero(width);
  result.has_gaps = cells.hasNaN();
  result.model = model;
  result.report.residual = std::sqrt(unexplained_shares(model).mean());
  return result;
}

}  // namespace

bool may_be_a_table(const Separation& job, bool is_doubted) {
  const RobustRequest& request = job.request;
  const Index rows = job.seen(sample_axis(job.data)).size(), cols = job.area() / rows;
  const bool is_free = request.method.automatic() && !request.rank && !request.noise &&
                       !request.video && job.expects_outliers() && !job.monitor.halted();
  const bool has_the_shape = !job.data.complex && cols > 1 && cols <= kMostColumns &&
                             job.entries() / cols >= kLeastRowsPerColumn * cols &&
                             job.area() <= kMostCells;
  Levels levels;
  levels.update(job.trimmed.rows, job.observed.rows, 0);
  const bool is_mostly_exact = levels.usual <= kExactSlack * job.exact_misfit();
  const bool is_low_rank =
      is_mostly_exact || (!is_doubted && !job.left_structure && job.rank() <= kHighRank * cols);
  return is_free && has_the_shape && !is_low_rank;
}

std::optional<RobustResult> separate_table(const Separation& job) {
  const Matrix cells = read_cells(job.data);
  const Index width = cells.rows(), rows = cells.cols();
  TableModel model = independent_columns(cells);
  Repair repaired = repair(cells, model, kFirstCutoff);
  double unexplained = INFINITY;
  for (int round = 0; round < kMostRounds && job.monitor.may_continue(); ++round) {
    update(model, repaired);
    repaired = repair(cells, model, kAbsurd);
    job.monitor.count_passes(2);
    const Vector shares = unexplained_shares(model);
    const auto snapshot = [&] {
      return Factors::of<double>(in_user_units(repaired.values, model),
                                 Matrix::Identity(width, width))
          .snapshot();
    };
    if (!job.monitor.step(std::sqrt(shares.mean()), snapshot)) break;
    const double before = std::exchange(unexplained, shares.array().log().mean());
    if (std::abs(before - unexplained) < kSettled) break;
  }

  const Matrix estimate = in_user_units(repaired.values, model);
  RobustResult result = describe(cells, estimate, repaired, model);
  const double share = std::ssize(result.outliers.values) / job.entries();
  Evidence evidence{.misfit = result.report.residual};
  // A regression on p columns of n rows leaves 1 - p / n of the variance in its own rows, and
  // 1 / (1 - p / n) in new ones.
  evidence.skill = 1 - square(evidence.misfit / (1 - width * width / job.entries()));
  if (!job.monitor.halted() && (judge(evidence) || share > kMostOutlyingCells)) return std::nullopt;

  result.factors = Factors::of<double>(estimate, Matrix::Identity(width, width));
  result.factors.balance(std::min(rows, width));
  result.report = conclude(
      job.monitor, evidence, {},
      format(
          "the table has no low rank, so its full covariance was fitted: the other columns "
          "predict a cell to %.2g of its column's deviation, and %.2f%% of the cells are set aside",
          evidence.misfit, 100 * share));
  return result;
}

RobustResult separate_new_rows(Residuals& data, const Factors& fit, const TableModel& model) {
  data.sample();
  const Matrix cells = read_cells(data);
  const Repair repaired = repair(cells, model, kAbsurd);
  const Matrix estimate = in_user_units(repaired.values, model);
  RobustResult result = describe(cells, estimate, repaired, model);
  // The columns of the right factor are orthogonal.
  const Matrix right = fit.right_as<double>();
  const Eigen::ArrayXd energy = right.colwise().squaredNorm();
  const Vector inverse = (energy > 0).select(energy.inverse(), 0);
  result.factors = Factors::of<double>(Math::times(estimate, right * inverse.asDiagonal()), right);
  result.report.passes = 1;
  return result;
}

}  // namespace ff
