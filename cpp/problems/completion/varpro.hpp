// Damped variable projection: Levenberg-Marquardt steps on the shorter side, with the longer one
// solved for at every trial (Golub and Pereyra, SIAM J. Numer. Anal. 10, 1973). The matrix is the
// second of Ruhe and Wedin (SIAM Review 22, 1980). For completion see Hong and Fitzgibbon, "Secrets
// of matrix factorization", ICCV 2015.
#pragma once

#include "problems/completion/variational.hpp"

namespace ff {

class VariableProjection {
 public:
  // Steps are solved to this share of the residual of their equations.
  static constexpr double kClose = 1e-2;
  static constexpr double kRough = 0.2;
  explicit VariableProjection(double tolerance) : tolerance_(tolerance) {}

  // Lowers the squared error if `spread` is kNone, and else the free energy. If no damping gives a
  // step that does so, it returns false and leaves the means of the short side as they were.
  bool step(Variational& model, Spread spread, Monitor& monitor);

  // Whether the last step was as long as it could be, so that a short one shows a minimum.
  bool was_unhindered() const { return unhindered_; }

 private:
  double tolerance_;
  double damping_ = 1e-3;
  bool unhindered_ = false;
  bool prefers_dense_ = false;
};

// Plain least squares from the model's means, until the squared error is below `goal` or falls by
// less than the share `least_gain` in a step. `report` follows each, and returns whether to go on.
void minimize_squared_error(Variational& model, double goal, double least_gain, Monitor& monitor,
                            const std::function<bool()>& report);

}  // namespace ff
