// The named completion methods.
#include <cmath>

#include "operators/sparse.hpp"
#include "problems/completion/completion.hpp"
#include "problems/completion/sampled_gradient.hpp"
#include "problems/completion/varpro.hpp"
#include "problems/lowrank/factored_descent.hpp"
#include "problems/lowrank/truncated_svd.hpp"

namespace ff {
namespace {

// Between a column-major factor and one with each line's numbers adjacent.
Matrix transposed(const double* numbers, Index rows, Index cols, bool complex) {
  Matrix result(cols * (complex ? 2 : 1), rows);
  with_field(complex, [&]<class S>(S) {
    as_matrix<S>(result.data(), cols, rows) = as_matrix<S>(numbers, rows, cols).transpose();
  });
  return result;
}

DataTerm sampled_term(Completion& job, double share) {
  return [&job, share](const Factors& at, Factors& gradient, double& loss) {
    const Samples& samples = job.samples;
    const Matrix left = transposed(at.left.data(), at.rows, at.rank, at.complex);
    const Matrix right = transposed(at.right.data(), at.cols, at.rank, at.complex);
    Matrix sums;
    const double error =
        sampled_gradient(samples.rows.view(), samples.rows.storage, left, right, false, sums);
    gradient.left = transposed(sums.data(), at.rank, at.rows, at.complex).reshaped() / share;
    if (!job.request.psd) {
      sampled_gradient(samples.cols.view(), samples.cols.storage, right, left, true, sums);
      gradient.right = transposed(sums.data(), at.rank, at.cols, at.complex).reshaped() / share;
    }
    job.monitor.count_passes(job.request.psd ? 1 : 2);
    loss = error / share / 2;
    return Misfit{job.relative(error)};
  };
}

void alternate(Completion& job, const Goal& goal, Factors& factors) {
  Variational& model = *job.model;
  model.noise = 1e-20;  // only so that lines with too few entries have an answer
  model.adopt(factors);
  model.squared_error = model.exact_squared_error();
  const auto unpack = [&](const Vector& x) {
    split(x, false, factors);
    return factors;
  };
  const StepRule rule = [&](const Vector&, Vector& next) {
    const Misfit misfit{job.relative(model.squared_error)};
    job.monitor.count_passes(model.sweep(Spread::kNone));
    next = join(model.estimate(), false);
    return misfit;
  };
  Vector x = join(factors, false);
  iterate(rule, x, goal, job.monitor, [&](const Vector& now, double residual) {
    return job.monitor.step(residual, [&] { return job.units.to_user(unpack(now)).snapshot(); });
  });
  unpack(x);
  if (job.request.psd) factors.make_positive(factors.rank);
}

void project(Completion& job, Factors& factors) {
  // The misfit is then settled to well within the error bars.
  constexpr double kLeastGain = 1e-7;
  Variational& model = *job.model;
  model.adopt(factors);
  minimize_squared_error(model, job.exact_error(), kLeastGain, job.monitor,
                         [&] { return job.report_step(); });
  factors = model.estimate();
  if (job.request.psd) {
    factors.make_positive(factors.rank);
  } else {
    factors.balance(factors.rank);
  }
}

}  // namespace

Factors complete_as_published(Completion& job) {
  const MatrixRequest& request = job.request;
  const Samples& samples = job.samples;
  const Index rank = *request.rank;
  const double share = samples.rows.entries() / (double(samples.rows.count) * samples.cols.count);
  const auto observed = make_sparse(samples.rows.view(), samples.rows.storage, samples.cols.count,
                                    Preparation::kNone);
  Factors spectral =
      spectral_factors(*observed, rank, request.psd, 1e-6, job.monitor, job.random.fork());
  spectral.scale(1 / share);
  double top = 0;
  Factors factors =
      starting_factors(request, std::move(spectral), job.units.common, job.random, top);

  Variational& model = *job.model;
  model.layout.rank = rank;
  const Goal goal{job.relative(job.exact_error()),
                  std::min(1.0, 1 / job.coverage.oversampling(rank))};
  if (request.method.algorithm == Algorithm::kAls) {
    alternate(job, goal, factors);
  } else if (request.method.algorithm == Algorithm::kVarpro) {
    project(job, factors);
  } else {
    descend_on_factors({sampled_term(job, share), request.psd, kRounding<double>, goal,
                        [&](Factors f) { return job.units.to_user(std::move(f)); }},
                       request.method, top, factors, job.monitor, job.random.fork());
  }

  // One regression each way gives the error bars; the means stay the method's own.
  model.adopt(factors);
  const double error = model.exact_squared_error();
  model.noise = std::max(error / samples.size() / std::max(0.1, 1 - goal.crowding), 1e-32);
  const Matrix row_means = model.rows.means;
  const Matrix col_means = model.cols.means;
  job.monitor.count_passes(1 + model.sweep(Spread::kUsual));
  model.rows.means = row_means;
  model.cols.means = col_means;
  model.squared_error = error;
  return factors;
}

}  // namespace ff
