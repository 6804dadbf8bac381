#include "problems/lowrank/factored_descent.hpp"

#include <cmath>

namespace ff {
namespace {

constexpr double kBalancing = 1.0 / 16;

template <class Scalar>
class Descent {
 public:
  using Math = Algebra<Scalar>;
  using Dense = MatrixOf<Scalar>;

  Descent(const FactoredProblem& problem, const Method& method, double top, const Factors& start)
      : problem_(problem), method_(method), top_(top), at_(start), gradient_(start) {
    if (!method.constants.contains("incoherence")) return;
    left_limit_ = method["incoherence"] * start.left.norm() / std::sqrt(start.rows);
    right_limit_ = method["incoherence"] * start.right.norm() / std::sqrt(start.cols);
  }

  StepRule rule(Random random) {
    if (method_.algorithm == Algorithm::kScaledGd)
      return [this](const Vector& x, Vector& next) { return scaled_step(x, next); };
    const Objective objective = [this](const Vector& x, Vector& gradient) {
      return evaluate(x, gradient);
    };
    const double length = std::sqrt(top_ * at_.rank * (problem_.psd ? 1 : 2));
    return [this, plain = smooth_rule(method_, objective, {length, 1 / top_, problem_.precision},
                                      random)](const Vector& x, Vector& next) {
      Misfit misfit = plain(x, next);
      if (last_.level != last_.residual) misfit.level = last_.level;
      if (method_.algorithm == Algorithm::kProjectedGd) clip_rows(next);
      return misfit;
    };
  }

 private:
  static auto matrix(Vector& factor, Index rows, Index rank) {
    return as_matrix<Scalar>(factor.data(), rows, rank);
  }
  auto left_of(Factors& f) const { return matrix(f.left, f.rows, f.rank); }
  auto right_of(Factors& f) const { return matrix(f.right, f.cols, f.rank); }

  Value evaluate(const Vector& x, Vector& gradient) {
    split(x, problem_.psd, at_);
    double loss = 0;
    last_ = problem_.term(at_, gradient_, loss);
    if (problem_.psd) {
      loss /= 2;
    } else {  // The balancing term, |L^H L - R^H R|^2.
      const Dense gap =
          Math::inner(left_of(at_), left_of(at_)) - Math::inner(right_of(at_), right_of(at_));
      Math::add_product(left_of(gradient_), kBalancing, left_of(at_), gap);
      Math::add_product(right_of(gradient_), -kBalancing, right_of(at_), gap);
      loss += kBalancing / 4 * gap.squaredNorm();
    }
    if (method_.algorithm == Algorithm::kRegularizedGd) {
      loss += penalise(left_of(at_), left_limit_, left_of(gradient_));
      if (!problem_.psd) loss += penalise(right_of(at_), right_limit_, right_of(gradient_));
    }
    gradient = join(gradient_, problem_.psd);
    return {loss, last_.residual};
  }

  double penalise(Eigen::Map<Dense> factor, double limit, Eigen::Map<Dense> gradient) const {
    const Eigen::ArrayXd norms = factor.rowwise().norm(), excess = (norms - limit).max(0);
    gradient +=
        (4 * method_["weight"] * excess.cube() / norms.max(1e-300)).matrix().asDiagonal() * factor;
    return method_["weight"] * excess.square().square().sum();
  }

  void clip_rows(Vector& x) {
    split(x, problem_.psd, at_);
    for (auto [factor, limit] :
         {std::pair{left_of(at_), left_limit_}, std::pair{right_of(at_), right_limit_}}) {
      const Vector shrink = (limit / factor.rowwise().norm().array().max(1e-300)).min(1);
      factor = shrink.asDiagonal() * factor;
    }
    x = join(at_, problem_.psd);
  }

  Misfit scaled_step(const Vector& x, Vector& next) {
    split(x, problem_.psd, at_);
    double loss = 0;
    const Misfit misfit = problem_.term(at_, gradient_, loss);
    const auto inverse_gram = [](auto factor) {
      return Math::inverse(Math::inner(factor, factor));
    };
    const Dense for_left = inverse_gram(right_of(at_)), for_right = inverse_gram(left_of(at_));
    Math::add_product(left_of(at_), -method_["step"], left_of(gradient_), for_left);
    if (!problem_.psd)
      Math::add_product(right_of(at_), -method_["step"], right_of(gradient_), for_right);
    next = join(at_, problem_.psd);
    return misfit;
  }

  const FactoredProblem& problem_;
  const Method& method_;
  double top_, left_limit_ = 0, right_limit_ = 0;
  Factors at_, gradient_;
  Misfit last_{0};
};

}  // namespace

Vector join(const Factors& factors, bool psd) {
  if (psd) return factors.left;
  Vector x(factors.left.size() + factors.right.size());
  x << factors.left, factors.right;
  return x;
}

void split(const Vector& x, bool psd, Factors& factors) {
  factors.left = x.head(factors.left.size());
  factors.right = psd ? x : x.tail(factors.right.size());
}

Factors starting_factors(const MatrixRequest& request, Factors spectral, double unit,
                         Random& random, double& top) {
  top = std::max(spectral.left.head(spectral.rows * spectral.parts()).squaredNorm(), 1e-100);
  if (request.start == Start::kGiven) {
    spectral.left = request.init.left / std::sqrt(unit);
    spectral.right = request.init.right / std::sqrt(unit);
  } else if (request.start == Start::kRandom) {
    for (Vector* factor : {&spectral.left, &spectral.right}) {
      random.fill_normal(factor->data(), factor->size(), std::sqrt(top / factor->size()));
    }
  }
  if (request.psd) spectral.right = spectral.left;
  return spectral;
}

Misfit descend_on_factors(const FactoredProblem& problem, const Method& method, double top,
                          Factors& factors, Monitor& monitor, Random random) {
  return with_field(factors.complex, [&]<class S>(S) {
    Descent<S> descent(problem, method, top, factors);
    Vector x = join(factors, problem.psd);
    const Observer observer = [&](const Vector& now, double residual) {
      const auto current = [&]() -> const Factors& {
        return split(now, problem.psd, factors), factors;
      };
      return monitor.step(residual, [&] { return problem.to_user(current()).snapshot(); }) &&
             !(problem.is_answer && problem.is_answer(current(), residual));
    };
    const Misfit misfit = iterate(descent.rule(random), x, problem.goal, monitor, observer);
    split(x, problem.psd, factors);
    return misfit;
  });
}

}  // namespace ff
