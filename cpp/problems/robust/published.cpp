// Gradient descent with hard thresholding, after Yi, Park, Chen and Caramanis.
#include <cmath>

#include "operators/split.hpp"
#include "problems/lowrank/factored_descent.hpp"
#include "problems/lowrank/truncated_svd.hpp"
#include "problems/robust/user_form.hpp"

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
  void multiply(const Vectors& in, const Vectors& out, bool adjoint) const override {
    const Index count = in->size() / (adjoint ? rows : cols);
    const Matrix vectors = in->reshaped(in->size() / count, count);
    job_.pass(adjoint ? Approximant{vectors, job_.right} : Approximant{job_.left, vectors});
    *out = (adjoint ? job_.trimmed.cols : job_.trimmed.rows).leftCols(count).reshaped();
  }

 private:
  Separation& job_;
};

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

}  // namespace

void descend_as_published(Separation& job) {
  MatrixRequest request = job.request;
  if (request.start == Start::kGiven) {
    auto [left, right] = real_factors(request.init);
    if (job.data.transposed) left.swap(right);
    request.init = Factors::of<double>(left, right);
  }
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
  const auto to_user = [&](const Factors& at) {
    return user_factors({job.data, at.left_as<double>(), at.right_as<double>()});
  };
  descend_on_factors(
      {term, false, job.data.precision, {job.exact_misfit() / job.size, crowding}, to_user},
      request.method, top, factors, job.monitor, job.random.fork());
  double loss = 0;
  Factors gradient = factors;
  term(factors, gradient, loss);
}

void hard_threshold(const MatrixView& matrix, double fraction, void* out) {
  const Matrix no_left(matrix.rows, 0), no_right(matrix.cols, 0);
  const Limits limits = dense_residuals(matrix, nullptr)->cuts({no_left, no_right}, fraction);
  if (matrix.storage == kFloat32) {
    keep_outliers(matrix, limits, static_cast<float*>(out));
  } else {
    keep_outliers(matrix, limits, static_cast<double*>(out));
  }
}

}  // namespace ff
