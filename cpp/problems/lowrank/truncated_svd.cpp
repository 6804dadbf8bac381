#include "problems/lowrank/truncated_svd.hpp"

#include <cmath>

#include "problems/lowrank/decomposition.hpp"

namespace ff {
namespace {

// A start is disturbed by so many tolerances, up to this size.
constexpr double kDisturbance = 1e4;
constexpr double kMostDisturbance = 0.1;
// A coarse run shows a clear gap if it needs no more passes than this beyond its blocks, and serves
// if its last value is so many of its roundings.
constexpr Index kPassesAcrossAGap = 14;
constexpr double kClearOfCoarse = 100;
constexpr double kRoughTolerance = 1e-3;
// Singular values under this share of the largest are found again, or under a smaller one if their
// rounding is then within this share of the tolerance.
constexpr double kWeakShare = 0.01;
constexpr double kRoundingShare = 0.1;

// Finding `rank` vectors takes about `rank` products and then some passes more, whatever the width.
// So the best block is the widest that a pass carries for free.
Index narrow_width(Index rank) { return std::clamp<Index>(round_up(rank / 5, 2), 2, 12); }
Index full_width(Index rank) { return round_up(rank, 2); }

template <class Scalar>
class Search {
 public:
  using Dense = MatrixOf<Scalar>;
  using Run = Decomposition<Scalar>;

  Search(const Operator& op, Index rank, bool psd, double energy, Monitor& monitor, Random random)
      : op_(op),
        problem_{&op, rank, psd, Dense(op.cols, 0)},
        energy_(energy),
        monitor_(monitor),
        random_(random) {}

  Factors solve(double tol, const Factors* start) {
    std::optional<Run> run;
    if (op_.coarse() && !problem_.psd && !start) run = by_way_of(*op_.coarse(), tol);
    if (!run) run = converge(op_, tol, start ? disturbed(start->right_as<Scalar>(), tol) : Dense());
    while (lock_strong_components(*run, tol)) run = converge(op_, tol);
    return factors(*run);
  }

 private:
  // Lanczos would never leave a start made of other singular vectors.
  Dense disturbed(const Dense& start, double tol) {
    Dense vectors = Algebra<Scalar>::basis_for(start);
    const double size =
        monitor_.may_continue() ? std::min(kMostDisturbance, kDisturbance * tol) : 0;
    vectors +=
        size * as_matrix<Scalar>(random_vector(vectors.size() * kParts<Scalar>, random_).data(),
                                 vectors.rows(), vectors.cols());
    return vectors;
  }

  // After one exact pass from the coarse vectors, the Krylov space need supply only a small
  // correction, and coarse products are enough for that. They miss less of it than they did of the
  // vectors. The correction takes a full block, so it pays only across a clear gap.
  std::optional<Run> by_way_of(const Operator& coarse, double tol) {
    const Index rank = problem_.rank;
    std::optional<Run> first = converge(coarse, std::max(tol, coarse.precision), {},
                                        rank / narrow_width(rank) + kPassesAcrossAGap);
    if (!first || monitor_.halted()) return first;
    if (first->values()[rank - 1] < kClearOfCoarse * coarse.precision * first->values()[0])
      return std::nullopt;
    const Dense rough = first->vectors();
    Run run(problem_, full_width(rank), random_.fork(), rough);
    for (const Operator* source = &op_; iterate(run, *source, tol) && !run.accurate(tol);)
      source = &coarse;
    if (monitor_.halted() || square(run.share_outside(rough)) <= 4 * tol) return run;
    return converge(op_, tol, run.vectors());
  }

  // Nothing if that looks like taking more than `most` passes.
  std::optional<Run> converge(const Operator& source, double tol, const Dense& start = {},
                              double most = INFINITY) {
    typename Run::Problem problem = problem_;
    problem.op = &source;
    // A rough answer could not show whether a narrow block has missed anything.
    const bool narrow = start.cols() == 0 && tol < kRoughTolerance && monitor_.may_continue();
    Run run(problem, (narrow ? narrow_width : full_width)(problem.rank), random_.fork(), start);
    for (const double last = monitor_.passes() + most; iterate(run, source, tol);) {
      if (run.may_miss_copies(tol)) {
        if (monitor_.may_continue()) run = {problem, full_width(problem.rank), random_.fork()};
      } else if (run.accurate(tol)) {
        break;
      } else if (monitor_.passes() + std::min(run.passes_needed(tol), 1e9) / 2 > last) {
        return std::nullopt;
      }
    }
    return run;
  }

  // Returns whether it may go on.
  bool iterate(Run& run, const Operator& source, double tol) {
    if (!monitor_.may_continue()) return false;
    // Early estimates of the gap are poor.
    const double most = run.started() ? 5 + monitor_.passes() / 4 : INFINITY;
    const Index passes = std::lround(std::min(run.passes_needed(tol), most));
    for (Index pass = 0; pass < passes; ++pass) {
      run.multiply(source);
      checkpoint();
    }
    monitor_.count_passes(passes);
    const double residual =
        energy_ > 0 ? std::sqrt(std::max(0.0, 1 - (locked_energy_ + run.explained()) / energy_))
                    : 0;
    return monitor_.step(residual, [&] {
      Factors now = factors(run);
      now.scale(1 / op_.gain);
      return now.snapshot();
    });
  }

  // A^H A squares the spread of the singular values, and its rounding hides the weak ones. They
  // come clear once the strong ones are kept out of the products. Returns whether that is called
  // for.
  bool lock_strong_components(Run& run, double tol) {
    if (problem_.psd || monitor_.halted()) return false;
    const Vector values = run.values();
    const double top = std::max(values[0], problem_.locked_top);
    const double least =
        square(std::min(kWeakShare, kRoundingShare * op_.precision / tol)) * values[0];
    const Index strong = (values.array() >= least).count();
    if (strong == problem_.rank || least < square(tol) * top || !monitor_.may_continue())
      return false;
    problem_.locked = Algebra<Scalar>::basis_for(with_locked(run.vectors().leftCols(strong)));
    problem_.locked_top = top;
    problem_.rank -= strong;
    locked_energy_ += values.head(strong).sum();
    return true;
  }

  Dense with_locked(const Dense& vectors) const {
    return (Dense(op_.cols, problem_.locked.cols() + vectors.cols()) << problem_.locked, vectors)
        .finished();
  }

  Factors factors(Run& run) const {
    Dense right = run.vectors();
    if (problem_.locked.size()) right = Algebra<Scalar>::basis_for(with_locked(right));
    const Index rank = right.cols();
    if (!problem_.psd) {
      Factors result = Factors::of<Scalar>(op_.times(right), right);
      result.balance(rank);
      return result;
    }
    const Vector values = run.started() ? run.values() : Vector::Zero(rank);
    Factors result = Factors::of<Scalar>(right * values.asDiagonal(), right);
    result.make_positive(rank);
    result.pad_to(rank);
    return result;
  }

  const Operator& op_;
  typename Run::Problem problem_;
  const double energy_;
  double locked_energy_ = 0;
  Monitor& monitor_;
  Random random_;
};

}  // namespace

Factors truncated_svd(const Operator& op, Index rank, bool psd, double tol, Monitor& monitor,
                      Random random, double energy, const Factors* start) {
  monitor.count_passes(!psd);  // for the left factor
  return with_field(op.complex, [&]<class S>(S) {
    return Search<S>(op, rank, psd, energy, monitor, random).solve(tol, start);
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
