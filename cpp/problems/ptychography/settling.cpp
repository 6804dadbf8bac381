#include "problems/ptychography/settling.hpp"

#include "problems/ptychography/gauge.hpp"

namespace ff::imaging {
namespace {

constexpr double kWatchedPixels = 4096;
// Of a pixel's variance, for each iteration watched; and of the noise, for all of them. Calibrated
// on planted scans, whose error is then within a few percent of its final value.
constexpr double kSettledShare = 0.055;
constexpr double kLevelShare = 0.004;
// A drift is a creep only if the noise falls by less than this share in a span: at that pace, as
// many iterations again would lower the misfit by under a tenth.
constexpr double kCreepShare = 0.03;
// A pixel has two parts, and the frames see half of each: its variance is this times noise / light.
constexpr double kPixelVariance = 4;

}  // namespace

Settling::Settling(const LightMap& light, Index span, double error) : span_(span), error_(error) {
  if (light.size() == 0) return;
  const LightMap lit = lit_field(light);
  const Index stride = Index(lit.sum() / kWatchedPixels) | 1;
  for (Index i = 0; i < light.size(); i += stride) {
    if (lit(i) > 0) pixels_.push_back(i);
  }
  const Index count = std::ssize(pixels_);
  for (Eigen::ArrayXd* array : {&weights_, &rows_, &cols_}) array->resize(count);
  for (Index i = 0; i < count; ++i) {
    weights_[i] = std::sqrt(light(pixels_[i]));
    rows_[i] = double(pixels_[i] / light.cols());
    cols_[i] = double(pixels_[i] % light.cols());
  }
}

bool Settling::has_settled(const Image& object, double noise) {
  if (pixels_.empty()) return false;
  Eigen::ArrayXcd now(weights_.size());
  for (Index i = 0; i < now.size(); ++i) now[i] = weights_[i] * object(pixels_[i]);
  past_.emplace_back(std::move(now), noise);
  if (std::ssize(past_) <= span_) return false;
  const auto [then, noise_then] = std::move(past_.front());
  past_.pop_front();
  const double moved = change(then, past_.back().first);
  const bool is_within_noise = noise > (1 - kLevelShare) * noise_then &&
                               moved <= kSettledShare * span_ * kPixelVariance * noise;
  // Even in a straight line, as many iterations again would move it by less than its error.
  const bool is_within_error =
      noise > (1 - kCreepShare) * noise_then &&
      square(kSpansInDescent) * moved < square(error_) * then.abs2().mean();
  return is_within_noise || is_within_error;
}

double Settling::change(const Eigen::ArrayXcd& then, const Eigen::ArrayXcd& now) const {
  const Eigen::ArrayXd power = then.abs2();
  const double total = power.sum() + 1e-300;
  Eigen::ArrayXcd rest = now - then * ((then.conjugate() * now).sum() / total);
  for (const Eigen::ArrayXd* place : {&rows_, &cols_}) {
    const Eigen::ArrayXcd ramp = then * (*place - (power * *place).sum() / total);
    rest -= ramp * ((ramp.conjugate() * rest).sum() / (ramp.abs2().sum() + 1e-300));
  }
  return rest.abs2().mean();
}

}  // namespace ff::imaging
