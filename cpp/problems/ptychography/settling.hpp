// The stop rule. It watches the lit field, since the misfit reaches the noise long before the
// object is right.
#pragma once

#include <deque>

#include "operators/scene.hpp"

namespace ff::imaging {

// A long descent is watched over this part of its iterations.
constexpr Index kSpansInDescent = 6;

class Settling {
 public:
  // `error` is the relative error that an audit has found in the lit field, or 0.
  Settling(const LightMap& light, Index span, double error);

  // Told of each iterate, and the mean squared residual of a pixel. Returns whether the last `span`
  // iterations together have moved the object by only a small part of its own noise, and the
  // residuals have become that noise by ceasing to fall. Where the model's faults outweigh the
  // noise, both creep on for long; the object has then settled once its drift is within `error`.
  bool has_settled(const Image& object, double noise);

 private:
  // The mean square of what no factor and no phase ramp explains.
  double change(const Eigen::ArrayXcd& then, const Eigen::ArrayXcd& now) const;

  Index span_;
  double error_;
  std::vector<Index> pixels_;
  Eigen::ArrayXd weights_, rows_, cols_;                 // of those pixels
  std::deque<std::pair<Eigen::ArrayXcd, double>> past_;  // their values, and the noise
};

}  // namespace ff::imaging
