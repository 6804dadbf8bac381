#include "problems/single_pattern/refinement.hpp"

#include <cmath>

#include "runtime/team.hpp"

namespace ff::single_pattern {
namespace {

// Single-precision transforms err by about 2e-7, which must stay small beside the misfit.
constexpr double kLeastSingleMisfit = 1e-5;

// A background must leave no more than this share of the loss without it.
constexpr double kBackgroundGain = 0.8;

// The loss curves by 2 along a change that alters only the amplitudes, and by no more.
constexpr double kInverseCurvature = 0.5;

// What is left to gain when a descent ends, as a share of the statistical error.
constexpr double kPatience = 0.03;

// The squared modulus that a pixel needs to stay in the support, and its gradient to enter.
struct Admission {
  double to_stay;
  double to_enter;
};

// A pixel must stand out from the noise. It must also be worth a pixel's share of the loss: a model
// that is slightly wrong leaves a misfit that any number of faint pixels would chip away at. The
// factors were chosen on planted objects and a measured Bragg peak.
Admission admission(const Pattern& pattern, const Estimate& estimate) {
  constexpr double kNoiseToStay = 8;
  constexpr double kNoiseToEnter = 32;  // Noise alone gets there with a chance of exp(-32 / 4).
  constexpr double kSharesToStay = 2;
  // Of the typical pixel's modulus: one above the first always stays, or a poor fit would erode
  // the object, and one below the second is rounding.
  constexpr double kBright = 0.25;
  constexpr double kNegligible = 1e-8;
  constexpr double kMostCrowding = 0.7;  // Towards this, any pattern can be fitted.

  const double size = double(std::max<Index>(1, estimate.size()));
  const double noise = square(estimate.misfit) / pattern.measured;
  const double share = square(estimate.misfit) / size;
  const double typical = estimate.energy() / size;
  const double negligible = square(kNegligible) * typical;
  const double to_stay = std::max(kSharesToStay * share, kNoiseToStay * noise);
  const double to_enter = std::max({share, kNoiseToEnter * noise, negligible});
  const double room = 1 - pattern.census(estimate).crowding() / kMostCrowding;
  return {std::clamp(to_stay, negligible, square(kBright) * typical),
          room > 0 ? to_enter / room : std::numeric_limits<double>::infinity()};
}

}  // namespace

class Refinement::Objective : public Problem {
 public:
  Objective(Refinement& owner, const Estimate& estimate, Monitor& monitor)
      : Problem(monitor), owner_(owner), trial_(estimate) {}

  Value evaluate(const Vector& x, Vector& gradient) override {
    trial_.x = x;
    return owner_.evaluate(trial_, &gradient);
  }
  std::vector<Vector> snapshot(const Vector&) const override { return {}; }
  bool is_too_rough(const Vector&, double misfit, bool) const override {
    return !owner_.precise_ && misfit < kLeastSingleMisfit;
  }
  void sharpen(const Vector&) override { owner_.precise_.emplace(owner_.pattern_.grid); }

 private:
  Refinement& owner_;
  Estimate trial_;
};

Value Refinement::evaluate(const Estimate& estimate, Vector* gradient) {
  checkpoint();
  passes_ += gradient ? 1 : 0.5;
  if (precise_) return evaluate_in(*precise_, estimate, gradient);
  return evaluate_in(wave_, estimate, gradient);
}

// With a gradient, leaves the whole field of it in near.
template <class T>
Value Refinement::evaluate_in(Wave<T>& wave, const Estimate& estimate, Vector* gradient) {
  const double scale = -2.0 / pattern_.measured;
  estimate.place_in(wave);
  wave.forward();
  const ModulusSums sums = pattern_.project(wave, estimate.background(), scale, 1);
  if (gradient) {
    wave.backward();
    const Index size = estimate.size();
    gradient->resize(2 * size + 1);
    for (Index k = 0; k < size; ++k) {
      const std::complex<T> slope = wave.near_at(estimate.support[k]);
      (*gradient)[2 * k] = slope.real();
      (*gradient)[2 * k + 1] = pattern_.values == Values::kComplex ? slope.imag() : 0;
    }
    const bool is_free = pattern_.fits_background && estimate.background() > 0;
    (*gradient)[2 * size] = is_free ? scale * sums.excess * estimate.x[2 * size] : 0;
  }
  const double loss = sums.squares / pattern_.measured;
  return {loss, std::sqrt(loss)};
}

void Refinement::measure(Estimate& estimate) {
  estimate.misfit = evaluate(estimate, nullptr).residual;
}

void Refinement::descend(Estimate& estimate, const Reach& reach) {
  // Attempts descend on several threads, and only their stages are reported to the user.
  const Controls unwatched{.max_iter = std::numeric_limits<Index>::max()};
  Monitor monitor(unwatched);
  Objective objective(*this, estimate, monitor);
  const Goal goal{reach.misfit, pattern_.census(estimate).crowding(), kPatience, reach.steps};
  estimate.misfit = ff::descend(objective, estimate.x, {goal, kInverseCurvature}).value.residual;
}

void Refinement::revise_support(Estimate& estimate) {
  Vector unused;
  estimate.misfit = evaluate(estimate, &unused).residual;
  const auto gradient_at = [&](Index place) {
    return precise_ ? precise_->near_at(place) : Complex(wave_.near_at(place));
  };
  const Admission needs = admission(pattern_, estimate);
  std::vector<Index> support;
  std::vector<double> parts;
  const auto keep = [&](Index place, Complex value) {
    support.push_back(place);
    parts.insert(parts.end(), {value.real(), value.imag()});
  };
  Index k = 0;  // the next pixel of the old support
  for (Index place = 0; place < pattern_.grid.places(); ++place) {
    if (k < estimate.size() && estimate.support[k] == place) {
      const Complex value = pattern_.admissible(estimate.value(k++));
      if (power(value) > needs.to_stay) keep(place, value);
    } else if (pattern_.allowed[place]) {
      const Complex pull = pattern_.admissible(-gradient_at(place));
      if (power(pull) > needs.to_enter) keep(place, kInverseCurvature * pull);
    }
  }
  parts.push_back(std::sqrt(estimate.background()));
  estimate = {std::move(support), Vector::Map(parts.data(), std::ssize(parts))};
  measure(estimate);
}

void Refinement::revise_background(Estimate& estimate) {
  if (!pattern_.fits_background) return;
  Estimate other = estimate;
  const bool has_one = estimate.background() > 0;
  // Where the pattern is dark, a background that was left out is all of the misfit.
  other.set_background(has_one ? 0 : std::max(pattern_.background, square(estimate.misfit)));
  measure(other);
  const Estimate& with = has_one ? estimate : other;
  const Estimate& without = has_one ? other : estimate;
  const bool is_called_for = square(with.misfit) < kBackgroundGain * square(without.misfit);
  if (is_called_for != has_one) estimate = std::move(other);
}

}  // namespace ff::single_pattern
