#include "problems/sensing/sensing.hpp"

#include "data/targets.hpp"
#include "operators/dense.hpp"
#include "operators/refinement.hpp"
#include "optimize/lbfgs.hpp"
#include "problems/lowrank/factored_descent.hpp"
#include "problems/lowrank/truncated_svd.hpp"
#include "solve/multistart.hpp"

namespace ff {
namespace {

template <class Scalar>
class Sensing {
 public:
  using Math = Algebra<Scalar>;
  using Dense = MatrixOf<Scalar>;

  Sensing(const Operator& op, Index rows, Index cols, bool by_columns, Vector data,
          const MatrixRequest& request)
      : op_(op),
        by_columns_(by_columns),
        request_(request),
        targets_(std::move(data), op.rows, op.complex),
        refinement_(op),
        monitor_(request.controls),
        random_(request.controls.seed),
        shape_{rows, cols, 0, op.complex},
        census_{targets_.informative, freedom(rows, cols, *request.rank, op.complex, request.psd)} {
    shape_.pad_to(*request.rank);
  }

  MatrixResult run() {
    if (targets_.is_zero())
      return {unjudged(monitor_, 0, Status::kConverged,
                       "every measurement is zero, so the matrix is zero"),
              shape_};
    const bool automatic = request_.method.automatic();
    const Found found =
        search({census_, op_.precision, automatic ? 6 : 1,
                [&](int attempt, Vector& x) { return solve(attempt, x); },
                [&](const Vector& x, const Vector& home) {
                  return (product(unpack(x)) - product(unpack(home))).norm() /
                         product(unpack(home)).norm();
                },
                [&](Vector& x, const Vector& home, const Observer& going) {
                  refinement_ = refinement_.roughened();
                  const Controls limits{.max_iter = 2000, .callback = {}};
                  Monitor quiet(limits);
                  return descend(x, refinement_.forward(product(unpack(home))), quiet,
                                 [&](const Vector& now, double misfit) {
                                   return quiet.step(misfit, {}) && going(now, misfit);
                                 });
                }},
               monitor_, random_.fork());
    Factors factors = unpack(found.x);
    if (automatic && request_.psd) factors.make_positive(factors.rank);
    if (automatic && !request_.psd) factors.balance(factors.rank);
    factors.pad_to(shape_.rank);
    const std::string summary =
        format("converged to a misfit of %.3g; expect a relative error near %.2g", found.residual,
               census_.error(found.residual));
    return {unjudged(monitor_, found.residual,
                     found.ambiguity ? Status::kAmbiguous : Status::kConverged,
                     found.ambiguity.value_or(summary)),
            to_user(std::move(factors)), census_.noise(found.residual) * targets_.unit};
  }

 private:
  Factors unpack(const Vector& x) const {
    Factors factors = shape_;
    split(x, request_.psd, factors);
    return factors;
  }

  Factors to_user(Factors factors) const {
    return factors.scale(targets_.unit * op_.gain), factors;
  }

  // The matrix as the operator takes it.
  Vector product(const Factors& f) const {
    return flatten(by_columns_
                       ? Math::times(f.left_as<Scalar>(), Dense(f.right_as<Scalar>().adjoint()))
                       : Math::times(Dense(f.right_as<Scalar>().conjugate()),
                                     Dense(f.left_as<Scalar>().transpose())));
  }

  Dense as_dense(const Vector& flat) const {
    Dense m = by_columns_
                  ? Dense(as_matrix<Scalar>(flat.data(), shape_.rows, shape_.cols))
                  : Dense(as_matrix<Scalar>(flat.data(), shape_.cols, shape_.rows).transpose());
    if (request_.psd) m = (m + m.adjoint()).eval() / 2;
    return m / targets_.count;
  }

  Misfit term(const Factors& at, const Vector& data, Factors& gradient, double& loss) {
    Vector flat;
    const Sums sums = refinement_.evaluate(
        product(at), {.data = data.data(), .weight = targets_.weights.data(), .stride = op_.rows},
        &flat);
    monitor_.count_passes(1);
    const Dense error = as_dense(flat);
    gradient.left = flatten(Math::times(error, at.right_as<Scalar>()));
    if (!request_.psd) gradient.right = flatten(Math::inner(error, at.left_as<Scalar>()));
    loss = sums.value / targets_.count;
    return {targets_.relative(sums.misfit)};
  }

  double solve(int attempt, Vector& x) {
    refinement_ = Refinement(op_);
    if (!request_.method.automatic()) refinement_.leave_coarse();
    const Dense back = as_dense(refinement_.current().adjoint(targets_.values));
    monitor_.count_passes(1);
    const auto image =
        make_dense({reinterpret_cast<const char*>(back.data()), kFloat64, op_.complex, back.rows(),
                    back.cols(), Index(back.rows() * sizeof(Scalar)), true},
                   Preparation::kNone);
    Monitor unreported(request_.controls);
    MatrixRequest start = request_;
    if (attempt > 0) start.start = Start::kRandom;
    double top = 0;
    Factors factors = starting_factors(
        start,
        spectral_factors(*image, shape_.rank, request_.psd,
                         request_.method.automatic() ? 0.1 : 1e-8, unreported, random_.fork()),
        targets_.unit * op_.gain, random_, top);
    if (!request_.method.automatic()) {
      const DataTerm data_term = [&](const Factors& at, Factors& gradient, double& loss) {
        return term(at, targets_.values, gradient, loss);
      };
      const Misfit misfit =
          descend_on_factors({data_term, request_.psd, op_.precision, goal(),
                              [&](Factors f) { return to_user(std::move(f)); }},
                             request_.method, top, factors, monitor_, random_.fork());
      x = join(factors, request_.psd);
      return misfit.residual;
    }
    x = join(factors, request_.psd);
    if (request_.start != Start::kGiven || norm(x) == 0) {  // A zero column is a saddle.
      x += 0.01 * std::sqrt(top / x.size()) * random_vector(x.size(), random_);
    }
    return descend(x, targets_.values, monitor_, [&](const Vector& now, double residual) {
      return monitor_.step(residual, [&] { return to_user(unpack(now)).snapshot(); });
    });
  }

  Goal goal() const { return census_.goal(request_.controls.tol, op_.precision); }

  // L-BFGS on factors scaled by each other's Gram matrices, which removes the condition number.
  // The scaling is damped by the misfit, and renewed as that falls.
  double descend(Vector& x, const Vector& data, Monitor& monitor, const Observer& observer) {
    double residual = 1;
    for (bool going = true; going;) {
      Factors at = unpack(x), gradient = at;
      request_.psd ? void(at.make_positive(at.rank)) : void(at.balance(at.rank));
      at.pad_to(shape_.rank);
      const Vector values = at.left_as<Scalar>().colwise().squaredNorm();
      const Vector scale = (values.array() + 0.3 * residual * values.norm() + 1e-100).rsqrt();
      Vector stretch(x.size());
      stretch.head(at.left.size()) =
          scale.transpose().replicate(at.rows * at.parts(), 1).reshaped();
      stretch.tail(at.right.size()) =
          scale.transpose().replicate(at.cols * at.parts(), 1).reshaped();

      Goal round = goal();
      const double final_residual = round.residual;
      if (values.minCoeff() < residual * values.norm()) {
        round.residual = std::max(round.residual, residual / 20);
        round.iterations = 60;
      }
      Vector z = join(at, request_.psd).cwiseQuotient(stretch);
      Index steps = 0;
      residual = minimize(
                     [&](const Vector& point, Vector& slope) {
                       double loss = 0;
                       split(point.cwiseProduct(stretch), request_.psd, at);
                       const Misfit misfit = term(at, data, gradient, loss);
                       slope = join(gradient, request_.psd).cwiseProduct(stretch);
                       return Value{request_.psd ? loss / 2 : loss, misfit.residual};
                     },
                     z, 0.5, round, monitor,
                     [&](const Vector& point, double misfit) {
                       return ++steps, going = observer(point.cwiseProduct(stretch), misfit);
                     },
                     [&](const Vector& point, double misfit, bool final) {
                       const Vector matrix = product(unpack(point.cwiseProduct(stretch)));
                       if (!refinement_.too_rough(
                               matrix, misfit, final ? Refinement::kFinal : Refinement::kWorking))
                         return false;
                       monitor_.count_passes(refinement_.sharpen(matrix));
                       return true;
                     })
                     .residual;
      x = z.cwiseProduct(stretch);
      going &= residual > final_residual &&
               (residual <= round.residual || steps >= round.iterations) && monitor.may_continue();
    }
    return residual;
  }

  const Operator& op_;
  const bool by_columns_;
  const MatrixRequest& request_;
  const Targets targets_;
  Refinement refinement_;
  Monitor monitor_;
  Random random_;
  Factors shape_;
  const Census census_;
};

}  // namespace

SensingResult sense(const Operator& op, Index rows, Index cols, bool by_columns, Vector data,
                    const MatrixRequest& request) {
  return with_field(op.complex, [&]<class S>(S) {
    return SensingResult{Sensing<S>(op, rows, cols, by_columns, std::move(data), request).run(),
                         op.rows / square(op.gain)};
  });
}

}  // namespace ff
