// Real data whose mean is link(A x).
#pragma once

#include "operators/operator.hpp"
#include "optimize/method.hpp"
#include "problems/signal_result.hpp"

namespace ff {

// Replaces u by link(u), and sets its derivative.
using CustomLink = std::function<void(Vector& u, Vector& derivative)>;

struct IndexRequest {
  Vector data;  // NaN where missing
  Link link = Link::kIdentity;
  CustomLink custom;  // if set, takes the place of `link`
  Likelihood likelihood = Likelihood::kGaussian;
  Method method;
  Start start = Start::kAuto;
  Vector init;
  Controls controls;
};

SignalResult fit_single_index(const Operator& op, const IndexRequest& request);

}  // namespace ff
