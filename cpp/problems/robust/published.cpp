// Gradient descent with hard thresholding, after Yi, Park, Chen and Caramanis.
#include <cmath>

#include "operators/split.hpp"
#include "problems/lowrank/factored_descent.hpp"
#include "problems/lowrank/truncated_svd.hpp"
#include "problems/robust/robust.hpp"

namespace ff {
namespace {

// M without its outliers, as an operator.
class Cleaned final : public SplitOperator {
 public:
  explicit Cleaned(Separation& job) : job_(job) {
    rows = job.data.rows;
    cols = job.data.cols;
    precision = job.data.precision;
  }

 protected:
  Vector product(Vector in, bool adjoint) const override {
    const Index count = in.size() / (adjoint ? rows : cols);
    const Matrix vectors = in.reshaped(in.size() / count, count);
    job_.pass(adjoint ? Approximant{vectors, job_.right} : Approximant{job_.left, vectors});
    return (adjoint ? job_.trimmed.cols : job_.trimmed.rows).leftCols(count).reshaped();
  }

 private:
  Separation& job_;
};

}  // namespace

std::optional<std::string> separate_as_published(Separation& job) {
  const MatrixRequest& request = job.request;
  const double fraction = std::min(1.0, 2 * *request.outlier_fraction),
               share = job.observed.rows.sum() / job.area();
  job.data.sharpen();
  job.limits = job.data.cuts({job.left, job.right}, fraction);
  Factors spectral =
      spectral_factors(Cleaned(job), *request.rank, false, 1e-6, job.monitor, job.random.fork());
  spectral.scale(1 / share);
  job.size = std::max(job.misfit(), 1e-30);
  double top = 0;
  Factors factors =
      starting_factors(request, std::move(spectral), 1 / job.data.gain, job.random, top);

  const DataTerm term = [&](const Factors& at, Factors& gradient, double& loss) {
    job.left = at.left_as<double>();
    job.right = at.right_as<double>();
    job.limits = job.data.cuts({job.left, job.right}, fraction);
    job.monitor.count_passes(2);
    job.pass({job.left, job.right});
    gradient.left = job.trimmed.rows.leftCols(at.rank).reshaped() / -share;
    gradient.right = job.trimmed.cols.leftCols(at.rank).reshaped() / -share;
    loss = square(job.misfit()) * job.kept() / share / 2;
    return Misfit{job.misfit() / job.size};
  };
  const double crowding =
      std::min(1.0, freedom(factors.rows, factors.cols, factors.rank, false, false) /
                        job.observed.rows.sum());
  const auto to_user = [&](Factors f) { return f.scale(1 / job.data.gain), f; };
  descend_on_factors(
      {term, false, job.data.precision, {job.exact_misfit() / job.size, crowding}, to_user},
      request.method, top, factors, job.monitor, job.random.fork());
  double loss = 0;
  Factors gradient = factors;
  term(factors, gradient, loss);

  // A fixed share is set aside, so if there are more outliers the rest pass for noise, with long
  // tails.
  if (job.misfit() <= 30 * job.exact_misfit() || job.monitor.halted()) return std::nullopt;
  const double usual =
      2 * std::exp2(Separation::tally(job.trimmed.rows, kLogSum).sum() / job.observed.rows.sum());
  if (job.misfit() < 1.2 * usual && job.misfit() < 0.5 * job.size) return std::nullopt;
  return format(
      "a misfit of %.3g is left, too large or too uneven for noise; raise outlier_fraction=%.3g or "
      "the rank, or use method=\"auto\"",
      job.misfit() / job.size, *request.outlier_fraction);
}

}  // namespace ff
