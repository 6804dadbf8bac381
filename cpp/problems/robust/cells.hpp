// Finding the outlying cells of one row of a table, given the mean and covariance of its rows. A
// cell is an outlier if the row's other clean cells predict it badly. Rows are multivariate t, so
// one that is unusual throughout is given more room.
#pragma once

#include "linalg/algebra.hpp"

namespace ff {

class CellScreen {
 public:
  explicit CellScreen(const Matrix& precision)
      : precision_(precision), downdates_(precision.rows(), precision.rows()) {}

  // `row` is centred and of unit scale, with 0 in the cells of `gaps`, and `pull` is the precision
  // times it.
  void screen(const Eigen::Ref<const Vector>& pull, const Eigen::Ref<const Vector>& row,
              const std::vector<Index>& gaps);

  // The results. Unknown cells are the gaps, followed by the outliers.
  const std::vector<Index>& unknown() const { return unknown_; }
  const Vector& excess() const { return excess_; }          // of those cells, over their prediction
  const Matrix& covariance() const { return covariance_; }  // of that, at a spread of 1
  // The row's own factor on the covariance; its inverse is the row's weight.
  double spread() const;

 private:
  void search(const Eigen::Ref<const Vector>& pull, double distance, const std::vector<Index>& gaps,
              const std::vector<Index>& suspects);
  double cost() const;
  void remove(Index cell);
  void predict(const Eigen::Ref<const Vector>& pull, double distance);

  const Matrix& precision_;
  std::vector<Index> unknown_;

  // Of the cells that remain: the precision is precision_ - downdates_ downdates_^T.
  Matrix downdates_;
  Vector pull_, diagonal_;

  Vector excess_;
  Matrix covariance_;
  double distance_ = 0;         // squared Mahalanobis distance of the clean cells
  double log_determinant_ = 0;  // of the precision of the unknown cells
};

}  // namespace ff
