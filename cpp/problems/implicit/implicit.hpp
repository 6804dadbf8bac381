// Recommendation from clicks or counts, with the settings chosen on held-out clicks.
#pragma once

#include "problems/implicit/weighted_als.hpp"

namespace ff {

// A click of that count has the weight confidence * count^exponent. What is absent is chosen.
struct ImplicitRequest {
  std::optional<Index> rank;
  std::optional<double> regularization, confidence, exponent;
  Controls controls;
};

struct ImplicitResult {
  Report report;
  Factors factors;
  double regularization = 0, confidence = 0, exponent = 1;
};

ImplicitResult fit_implicit(Clicks& clicks, const ImplicitRequest& request);

// New users under an earlier fit's settings, with their loss relative to that of zero factors.
FoldedUsers fold_in_clicks(ClickLines& users, const Matrix& items, double regularization,
                           double confidence, double exponent);

}  // namespace ff
