#include "lowrank/truncated_svd.hpp"

#include <cmath>

#include "optimize/lanczos.hpp"

namespace ff {
namespace {

template <class Scalar>
class Decomposition {
 public:
  using Dense = MatrixOf<Scalar>;

  Decomposition(const Operator& op, Index rank, bool psd, Random random, const Dense& start)
      : op_(op),
        rank_(rank),
        psd_(psd),
        lanczos_(op.cols, rank, std::min(std::max<Index>(4, round_up(rank, 2)), op.cols), random,
                 start) {}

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
      if (residuals[k] <= 8 * std::min(op_.precision, 1e-6) * top) continue;
      const double size = psd_ ? std::abs(values[k]) : std::sqrt(std::max(values[k], 0.0));
      // The free power step of `vectors` shrinks the error by the ratio to what is left out.
      const double left_over =
          is_polished() && has_seen_rest() ? std::clamp(2 * next / values[k], 0.03, 1.0) : 1;
      error += square(left_over * size * residuals[k] /
                      std::max(values[k] - next, 1e-3 * std::abs(values[k]) + 1e-300));
    }
    return error <= square(tol) * explained() && (has_seen_rest() || error == 0);
  }

  Dense vectors() {
    return is_polished() ? Algebra<Scalar>::basis_for(lanczos_.images()) : lanczos_.vectors();
  }

  Factors factors() {
    const Dense right = vectors();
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
  bool has_seen_rest() { return lanczos_.values().size() > lanczos_.block().cols(); }
  // A power step helps only if no value is negative, and all the wanted ones are clear of rounding.
  bool is_polished() {
    return !psd_ && lanczos_.started() &&
           lanczos_.values()[rank_ - 1] > std::max(1e-8, 10 * op_.precision) * lanczos_.values()[0];
  }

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
    const auto converge = [&](Decomposition<S>& svd, double goal, Index most) {
      for (Index steps = 0; steps < most && monitor.may_continue(); ++steps) {
        svd.step();
        monitor.count_passes(1);
        const double residual =
            energy > 0 ? std::sqrt(std::max(0.0, 1 - svd.explained() / energy)) : 0;
        const auto snapshot = [&] {
          Factors now = svd.factors();
          now.scale(1 / op.gain);
          return now.snapshot();
        };
        if (!monitor.step(residual, snapshot) || svd.accurate(goal)) break;
      }
    };
    MatrixOf<S> vectors;
    if (start) vectors = start->right_as<S>();
    if (const Operator* coarse = op.coarse(); coarse && !start && !psd) {
      Decomposition<S> rough(*coarse, rank, psd, random.fork(), vectors);
      converge(rough, std::max(tol, coarse->precision), 300);
      vectors = rough.vectors();
    }
    Decomposition<S> svd(op, rank, psd, random, vectors);
    converge(svd, tol, std::numeric_limits<Index>::max());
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
