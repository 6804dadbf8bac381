#include "lowrank/truncated_svd.hpp"

#include <cmath>

#include "optimize/lanczos.hpp"

namespace ff {
namespace {

template <class Scalar>
class Decomposition {
 public:
  using Dense = MatrixOf<Scalar>;

  Decomposition(const Operator& op, Index rank, bool psd, Random random, const Factors* start)
      : op_(op),
        rank_(rank),
        psd_(psd),
        lanczos_(op.cols, rank, std::min(round_up(rank + 1, 4), op.cols), random,
                 start ? Dense(start->right_as<Scalar>()) : Dense()) {}

  // A^H A takes one fused pass, as A alone does.
  void step() {
    Vector products;
    if (psd_) {
      lanczos_.tell(image(lanczos_.block()));
    } else {
      op_.evaluate(flatten(lanczos_.block()), {}, &products);
      lanczos_.tell(as_matrix<Scalar>(products.data(), op_.cols, lanczos_.block().cols()));
    }
  }

  // The sum of squares that the estimate explains.
  double explained() {
    const Vector top = lanczos_.values().head(rank_).cwiseMax(0);
    return psd_ ? top.squaredNorm() : top.sum();
  }

  // A vector errs by its residual over the gap to the values left out, and the estimate by that
  // times its singular value. Where there is no gap, either choice is as good.
  bool accurate(double tol) {
    if (lanczos_.exhausted()) return true;
    const Vector& values = lanczos_.values();
    const Vector residuals = lanczos_.residuals();
    const double top = values.cwiseAbs().maxCoeff(),
                 next = values.size() > rank_ ? values[rank_] : 0;
    double error = 0;
    for (Index k = 0; k < rank_; ++k) {
      if (residuals[k] <= 8 * op_.precision * top) continue;
      const double size = psd_ ? std::abs(values[k]) : std::sqrt(std::max(values[k], 0.0));
      error += square(size * residuals[k] /
                      std::max(values[k] - next, 1e-3 * std::abs(values[k]) + 1e-300));
    }
    return error <= square(tol) * explained() &&
           (values.size() > lanczos_.block().cols() || error == 0);
  }

  Factors factors() {
    const Dense right = lanczos_.vectors();
    Factors result;
    if (psd_) {
      const Vector values = lanczos_.started() ? lanczos_.values().head(rank_).cwiseMax(0).eval()
                                               : Vector::Zero(rank_);
      result = Factors::of<Scalar>(right * values.asDiagonal(), right);
      result.make_positive(rank_);
      result.pad_to(rank_);
    } else {
      result = Factors::of<Scalar>(image(right), right);
      result.balance(rank_);
    }
    return result;
  }

 private:
  Dense image(const Dense& vectors) const {
    const Vector products = to_interleaved(op_.forward(flatten(vectors)), op_.rows, op_.complex);
    return as_matrix<Scalar>(products.data(), op_.rows, vectors.cols());
  }

  const Operator& op_;
  Index rank_;
  bool psd_;
  Lanczos<Scalar> lanczos_;
};

}  // namespace

Factors truncated_svd(const Operator& op, Index rank, bool psd, double tol, Monitor& monitor,
                      Random random, double energy, const Factors* start) {
  return with_field(op.complex, [&]<class S>(S) {
    Decomposition<S> svd(op, rank, psd, random, start);
    while (monitor.may_continue()) {
      svd.step();
      monitor.count_passes(1);
      const double residual =
          energy > 0 ? std::sqrt(std::max(0.0, 1 - svd.explained() / energy)) : 0;
      const auto snapshot = [&] {
        Factors now = svd.factors();
        now.scale(1 / op.gain);
        return now.snapshot();
      };
      if (!monitor.step(residual, snapshot) || svd.accurate(tol)) break;
    }
    monitor.count_passes(!psd);
    return svd.factors();
  });
}

Factors spectral_factors(const Operator& op, Index rank, bool psd, double tol, Monitor& monitor,
                         Random random) {
  const Controls limits{.max_iter = 60, .callback = {}};
  Monitor quiet(limits);
  Factors factors = truncated_svd(op, rank, psd, tol, quiet, random);
  monitor.count_passes(quiet.passes());
  factors.scale(1 / op.gain);
  return factors;
}

}  // namespace ff
