// A robust regression of each new row on a fixed right factor. Nothing that a row does depends on
// the others, so it gets the same answer in any batch.
#include <cmath>

#include "problems/robust/step.hpp"
#include "problems/robust/uncertainty.hpp"
#include "problems/robust/units.hpp"
#include "problems/robust/user_form.hpp"

namespace ff {
namespace {

using Math = Algebra<double>;
using Numbers = Eigen::ArrayXd;

// Between these passes the residuals are clipped at kClipLimit levels, which fits medians.
constexpr int kClipFrom = 2, kClipUntil = 12;
constexpr double kClipLimit = 1.5;
constexpr int kMostPasses = 200;

// A row rests once its squared step is this share of its statistical error, and its level falls by
// less than 5% a pass.
constexpr double kNegligibleStep = 1e-3, kFalling = 0.95;

// Limits under this share of an entry's size call for double precision.
constexpr double kFineLimit = 1e-4;

// Where the right factor is zero in many columns, those hold a row's level down, and its signal
// would be set aside. The others then start with limits of kWide times their size, which narrow by
// kNarrowing a pass. Otherwise this is zero.
constexpr double kWide = 30, kNarrowing = 0.7;
Vector wide_limits(const Matrix& right) {
  // A normal column has a fortieth of its leverages under this share of their mean.
  constexpr double kEmpty = 1e-3, kManyEmpty = 0.15;
  if (right.cols() == 0) return Vector::Zero(right.rows());
  Eigen::ArrayXd leverage = Math::basis_for(right).rowwise().squaredNorm();
  leverage /= leverage.mean();
  if ((leverage < kEmpty).count() < kManyEmpty * right.rows()) return Vector::Zero(right.rows());
  return kWide * leverage.sqrt();
}

class RowRegression {
 public:
  RowRegression(Split& split, double exact_misfit)
      : split_(split),
        exact_misfit_(exact_misfit),
        inverse_gram_(Math::inverse(Math::inner(split.right, split.right))),
        step_(split.left),
        change_(Numbers::Zero(split.data.rows)),
        trust_(Numbers::Ones(split.data.rows)),
        moving_(Numbers::Ones(split.data.rows)) {}

  // Returns the passes taken.
  int run() {
    const Vector col_limits = split_.limits.cols;
    Vector wide = wide_limits(split_.right);
    int pass = 0;
    while (pass < kMostPasses && moving_.any()) {
      const bool is_narrowing = (wide.array() > col_limits.array().max(exact_misfit_)).any();
      split_.limits.cols = is_narrowing ? Vector(col_limits.cwiseMax(wide)) : col_limits;
      wide *= kNarrowing;
      const Vector before = levels_.of_line;
      measure();
      descend();
      ++pass;
      set_limits(pass >= kClipFrom && pass < kClipUntil);
      if (pass > kClipUntil + 1 && !is_narrowing) retire(before);
    }
    return pass;
  }

 private:
  void measure() {
    split_.data.trim({split_.left, split_.right}, split_.limits,
                     {Matrix(split_.data.rows, 0), split_.right}, split_.trimmed);
    levels_.update(split_.trimmed.rows, split_.observed.rows, 0);
  }

  // The step is damped by how unevenly the kept entries may cover the factor, and by the secant
  // where the last one overshot. A scale of 1 never does.
  void descend() {
    constexpr double kOvershoot = 0.9;
    const double cols = split_.data.cols, rank = split_.rank();
    const auto gradient = split_.trimmed.rows.leftCols(split_.rank());
    const Numbers pulling = pulling_entries(split_, Axis::kRows);
    const Numbers back = -step_.cwiseProduct(gradient).rowwise().sum();
    trust_ *= (back > kOvershoot * change_ && change_ > 0).select(change_ / (change_ + back), 1);
    const Numbers usual = cols / (pulling + rank * (2 - 2 * pulling / cols)).max(1);
    const Vector scale = moving_ * (trust_ * usual).max(usual.min(1));
    step_ = scale.asDiagonal() * Math::times(gradient, inverse_gram_);
    change_ = step_.cwiseProduct(gradient).rowwise().sum();
    split_.left += step_;
  }

  void set_limits(bool clip) {
    const Vector wanted = ((clip ? kClipLimit : Levels::kLimit) * levels_.of_line)
                              .cwiseMax(kLeastLimit * exact_misfit_);
    split_.limits.rows = (moving_ > 0).select(wanted, split_.limits.rows);
    split_.limits.influence = clip ? Influence::kClip : Influence::kTrim;
  }

  void retire(const Vector& levels_before) {
    const Numbers level = levels_.of_line;
    const auto gains = change_ > kNegligibleStep * split_.rank() * level.square() ||
                       level < kFalling * levels_before.array();
    moving_ *= (level > exact_misfit_ && gains).cast<double>();
  }

  Split& split_;
  const double exact_misfit_;
  const Matrix inverse_gram_;
  Levels levels_;
  Matrix step_;
  Numbers change_, trust_, moving_;
};

void use_units_of(const LowRankModel& model, Residuals& data) {
  data.gain = 1 / model.size;
  if (model.col_limits.maxCoeff() < kFineLimit * model.size) data.sharpen();
  if ((model.col_gain.array() != 1).any()) data.rescale(Vector::Ones(data.rows), model.col_gain);
  if (!model.rows_differ_in_units) return;
  const Limits sizes = data.cuts({Matrix(data.rows, 0), Matrix(data.cols, 0)}, kAboveSize);
  data.rescale(gains_towards(kNormalSize, sizes.rows), Vector::Ones(data.cols));
}

// With the fit's own right factor.
Factors new_factors(const Split& split, const Factors& fit) {
  const Matrix left = line_gains(split.data, Axis::kRows).cwiseInverse().asDiagonal() * split.left /
                      std::sqrt(split.data.gain);
  if (!fit.complex) return Factors::of<double>(left, fit.right_as<double>());
  MatrixOf<Complex> joined(left.rows(), fit.rank);
  joined.real() = left.leftCols(fit.rank);
  joined.imag() = left.rightCols(fit.rank);
  return Factors::of<Complex>(joined, fit.right_as<Complex>());
}

}  // namespace

RobustResult separate_new_rows(Residuals& data, const Factors& fit, const LowRankModel& model,
                               double tol) {
  data.sample();  // It refuses an infinity.
  use_units_of(model, data);
  Split split{data};
  split.right = (model.col_gain / std::sqrt(model.size)).asDiagonal() * real_factors(fit).second;
  split.left = Matrix::Zero(data.rows, split.right.cols());
  split.count_entries();
  split.limits = {Vector::Constant(data.rows, kFirstLimit),
                  model.col_limits / (kReportingMargin * model.size)};
  const double exact_misfit = relative_goal(tol, data);

  RobustResult result;
  result.report.passes = 2 + RowRegression(split, exact_misfit).run();
  result.report.residual = split.misfit();
  result.factors = new_factors(split, fit);
  result.has_gaps = split.entries() != split.area();

  const Vector row_limits = (kReportingMargin * split.limits.rows)
                                .cwiseMin(model.widest_row_limit / model.size)
                                .cwiseMax(kLeastOutlier * exact_misfit);
  Outliers outliers =
      data.outliers({split.left, split.right}, {row_limits, model.col_limits / model.size});
  LineErrors errors = new_row_errors(split, model, outliers, result.report.passes);
  result.bars.rows = sample_bars(data, errors);
  result.outliers = user_outliers(data, std::move(outliers));
  return result;
}

}  // namespace ff
