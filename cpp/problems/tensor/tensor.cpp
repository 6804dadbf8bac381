#include "problems/tensor/tensor.hpp"

#include <cmath>
#include <stdexcept>

#include "problems/tensor/outer_search.hpp"
#include "problems/tensor/pattern.hpp"
#include "problems/tensor/restarts.hpp"
#include "problems/tensor/wild_cells.hpp"
#include "solve/lead.hpp"

namespace ff {
namespace {

// For values that are not negative: square roots even out the noise of counts, and logarithms that
// of amounts.
constexpr double kPowers[] = {0.5, 0};

// A model replaces a simpler one only if it leads by this many standard errors.
constexpr double kClearLead = 1;
// A model must lead an estimate of zero by this many.
constexpr double kClearSkill = 2;

// Further outer products cannot make up for a squared error this many times the field's, unless
// the field's relative error is above this, and both have failed.
constexpr double kHopeless = 1.3, kGoodField = 0.25;

// In an exact fit, a slice is left open if its cells have a variance above this, or above that many
// times the noise. The regressions' least ridge accounts for 1e-11.
constexpr double kOpenVariance = 1e-6, kOpenNoises = 1e4;

bool leads(const Vector& losses, const Vector& rival_losses) {
  const Lead lead(rival_losses, losses);
  return lead.mean > kClearLead * lead.standard_error;
}

class TensorFitter {
 public:
  TensorFitter(TensorEntries& entries, std::optional<Index> rank, const Controls& controls)
      : entries_(entries),
        rank_(rank),
        monitor_(controls),
        random_(controls.seed),
        task_{entries, hold_out(entries, random_), monitor_, random_},
        nonnegative_(!rank && entries.values.minCoeff() >= 0) {}

  // Short sums of outer products are quick to find, so they come first. Where there is none, the
  // field is quicker than a thorough search, and often shows that to be hopeless.
  TensorResult run() {
    OuterSearch outer = quick_search(transform(1));
    if (rank_ || outer.is_complete() || task_.held_out == 0) return finish(outer);

    std::optional<SeparableModel> field = fitted_field();
    if (field && field->transform().power == 0) {
      OuterSearch of_logarithms = quick_search(field->transform());
      if (of_logarithms.is_complete()) return finish(of_logarithms);
    }
    if (field && field->losses().mean() < square(kGoodField) &&
        outer.losses().sum() > kHopeless * field->losses().sum()) {
      return finish(*field);
    }

    outer.grow(true);
    if (outer.is_complete()) return finish(outer);
    choose_transform(outer, [&](const PowerTransform& scale) {
      OuterSearch other(task_, scale, std::nullopt);
      other.grow(true);
      return other;
    });
    return field && leads(field->losses(), outer.losses()) ? finish(*field) : finish(outer);
  }

 private:
  OuterSearch quick_search(const PowerTransform& scale) const {
    OuterSearch search(task_, scale, rank_);
    search.grow(rank_.has_value());
    if (search.stands_clear()) search.grow(true);
    return search;
  }

  std::optional<SeparableModel> fitted_field() {
    if (!SeparableModel::suits(entries_) || !monitor_.may_continue()) return std::nullopt;
    SeparableModel field(task_, transform(1));
    field.learn();
    choose_transform(field, [&](const PowerTransform& scale) {
      SeparableModel other = field.on_scale(scale);
      other.learn();
      return other;
    });
    return field;
  }

  PowerTransform transform(double power) const {
    PowerTransform scale = PowerTransform::of(entries_.values, power);
    scale.nonnegative = nonnegative_;
    return scale;
  }

  // Goes down the ladder of powers for as long as `refit` predicts better.
  template <class Model, class Refit>
  void choose_transform(Model& model, const Refit& refit) {
    for (const double power : kPowers) {
      if (!nonnegative_ || !monitor_.may_continue()) return;
      Model other = refit(transform(power));
      if (!(other.losses().sum() < model.losses().sum())) return;
      model = std::move(other);
    }
  }

  Vector held_out_errors(const Vector& predicted) const {
    return predicted - result_.transform.forward(task_.held_out_values());
  }

  static double mean_of(const Vector& values) {
    return values.sum() / std::max<Index>(1, values.size());
  }

  TensorResult finish(OuterSearch& search) {
    restart_if_in_doubt(search, task_, evidence_);
    const OuterModel& model = search.model();
    const Cells held_out = task_.held_out_cells();
    result_.transform = search.transform();
    result_.held_out_errors = held_out_errors(model.values(held_out));
    result_.held_out_variances = model.variances(held_out).array() + model.noise;
    losses_ = search.losses();
    const double unseen_share = search.share_beyond_rank();
    search.finish();
    result_.unseen_variance = unseen_share * model.noise;
    result_.outer = model;
    result_.noise = model.noise;

    evidence_.census =
        Census{double(entries_.values.size()), model.unknowns(rank_.value_or(model.rank))};
    if (search.is_exact()) return finish_exact(search);

    const double calibration =
        mean_of(result_.held_out_errors.cwiseAbs2().cwiseQuotient(result_.held_out_variances));
    const Vector fitted = model.values(entries_.cells());
    const double variance =
        std::max(1.0, calibration) * model.mean_variance() + result_.unseen_variance;
    evidence_.error =
        std::sqrt(variance / std::max(mean_of(fitted.cwiseAbs2()), kRounding<double>));
    if (result_.transform.power != 1) evidence_.error = held_out_error();
    return finish_noisy(fitted,
                        format("%td outer product%s", model.rank, model.rank == 1 ? "" : "s"));
  }

  TensorResult finish_exact(const OuterSearch& search) {
    const OuterModel& model = search.model();
    evidence_.recurrence.reset();
    result_.transform.nonnegative = false;
    result_.held_out_errors = result_.held_out_variances = Vector();
    const double open = std::max(kOpenVariance, kOpenNoises * model.noise);
    blame_slice(model.slice_variances().array() > open ||
                empty_slices(entries_.cells()).array() > 0);
    if (!evidence_.undetermined && !monitor_.halted())
      evidence_.rival_distance = search.rival_distance();
    evidence_.misfit = std::sqrt(model.squared_error / entries_.values.size());
    return concluded(format("converged to a misfit of %.3g at rank %td; the %s are exact",
                            evidence_.misfit, model.rank, modelled_values()));
  }

  TensorResult finish(SeparableModel& model) {
    result_.transform = model.transform();
    result_.held_out_errors = held_out_errors(model.values(task_.held_out_cells()));
    losses_ = model.losses();
    model.finish();
    result_.prior = model.prior();
    result_.noise = result_.prior->noise;
    result_.dense = model.dense();
    evidence_.error = held_out_error();
    return finish_noisy(model.values(entries_.cells()), "a covariance for each axis");
  }

  // Relative, on the user's scale, where the unit is the root mean square of the entries.
  double held_out_error() const { return std::sqrt(mean_of(losses_)); }

  // Over an estimate of zero, less what chance could give. Each entry's gain is taken relative to
  // its own size, so that a few large ones do not decide.
  double skill() const {
    const Eigen::ArrayXd energies = (task_.held_out_values() / result_.transform.unit).cwiseAbs2();
    const Eigen::ArrayXd sizes = energies + losses_.array() + mean_of(energies) + kRounding<double>;
    const Lead lead(energies / sizes, losses_.array() / sizes);
    return lead.mean - kClearSkill * lead.standard_error;
  }

  TensorResult finish_noisy(const Vector& fitted, const std::string& model) {
    const PowerTransform& scale = result_.transform;
    evidence_.misfit = std::sqrt(
        mean_of((scale.inverse(fitted) / scale.unit - entries_.values / scale.unit).cwiseAbs2()));
    evidence_.skill = skill();
    // An empty slice is no fault of the fit: it gets wide error bars, and a mention.
    const Index empty = empty_slices(entries_.cells()).sum();
    const std::string remark =
        empty == 0 ? "" : format("; slices without an entry (%td) have wide error bars", empty);

    // The noise is the same share of the held-out error on either scale.
    const double modelled = result_.held_out_errors.squaredNorm();
    const double slope = scale.power == 1 || modelled == 0 ? 1 : losses_.sum() / modelled;
    result_.noise_std = scale.unit * std::sqrt(result_.noise * slope);
    return concluded(
        format("converged with %s, fitted to the %s; held-out entries were predicted to a relative "
               "error of %.3g",
               model.c_str(), modelled_values(), held_out_error()) +
        remark);
  }

  const char* modelled_values() const {
    const double power = result_.transform.power;
    return power == 1 ? "data" : power == 0 ? "logarithms" : "square roots";
  }

  // Names the first slice that is marked, if any is.
  void blame_slice(const Eigen::Array<bool, Eigen::Dynamic, 1>& marks) {
    const Index slice = std::ranges::find(marks, true) - marks.begin();
    if (slice == marks.size()) return;
    Index axis = 0;
    while (entries_.shape.first_slice(axis + 1) <= slice) ++axis;
    slice_kind_ = format("on axis %td, slice", axis);
    evidence_.undetermined = Place{slice_kind_.c_str(), slice - entries_.shape.first_slice(axis)};
  }

  TensorResult concluded(std::string summary) {
    evidence_.groups = unlinked_groups(entries_.cells());
    const Advice advice{rank_ ? "add entries, or lower the rank" : "add entries",
                        "check that the axes are laid out as meant", false};
    result_.report = conclude(monitor_, evidence_, advice, std::move(summary));
    return std::move(result_);
  }

  const TensorEntries& entries_;
  const std::optional<Index> rank_;
  Monitor monitor_;
  Random random_;
  const TensorTask task_;
  const bool nonnegative_;

  TensorResult result_;
  Vector losses_;  // of the chosen model, before it saw the held-out entries
  Evidence evidence_;
  std::string slice_kind_;
};

}  // namespace

Vector TensorResult::values(const Cells& cells) const {
  if (outer) return transform.inverse(outer->values(cells));
  Vector modelled(cells.count);
  for (Index e = 0; e < cells.count; ++e) {
    Index place = 0;
    for (Index axis = 0; axis < cells.shape->axes(); ++axis) {
      place = place * cells.shape->size(axis) + cells[e][axis] - cells.shape->first_slice(axis);
    }
    modelled[e] = dense[place];
  }
  return transform.inverse(modelled);
}

TensorResult complete_tensor(TensorEntries& entries, std::optional<Index> rank,
                             const Controls& controls) {
  if (entries.values.size() == 0 || !entries.values.allFinite()) {
    throw std::invalid_argument("T must have an observed entry, and all must be finite");
  }
  return fit_without_wild_cells(
      entries, [&](TensorEntries& kept) { return TensorFitter(kept, rank, controls).run(); });
}

}  // namespace ff
