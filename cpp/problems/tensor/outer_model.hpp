// A sum of outer products (the CP model), fitted by variational Bayes as in Zhao, Zhang and
// Cichocki (2015). Each slice has a Gaussian belief about its factors, and the slices of an axis
// share a learnt prior. A regression allows for the other axes' uncertainty, which shrinks
// unsupported components to nothing. On exact data the noise falls to zero, and this becomes plain
// alternating least squares.
#pragma once

#include "problems/tensor/entries.hpp"

namespace ff {

// A column for each slice.
struct OuterBeliefs {
  Index rank = 0;
  Matrix factors;      // padded with zeros to a multiple of kFactorPadding
  Matrix covariances;  // packed

  static Index padded(Index rank) { return round_up(std::max<Index>(rank, 1), kFactorPadding); }

  OuterProducts at(const Cells& cells) const {
    return {cells.shape->axes(), cells.count, cells.slices, factors.data(), factors.rows()};
  }
  Vector values(const Cells& cells) const;
  // To first order in the factors' errors.
  Vector variances(const Cells& cells) const;
};

// x^T a x, and y += scale a x, for a packed symmetric matrix.
double packed_form(const double* a, const double* x, Index size);
void add_packed_product(const double* a, const double* x, Index size, double scale, double* y);

// One component's factors on one axis can be shared out among the others.
struct Removal {
  Index component = 0, axis = 0;
  Vector weights = {};      // 1 for itself
  double loss = INFINITY;   // the mean square of the change in the cells
  double share = INFINITY;  // that, relative to the component
};

// Works on values of about unit size.
class OuterModel : public OuterBeliefs {
 public:
  // Of rank 0.
  explicit OuterModel(const SlicedEntries& entries);

  double noise = 1;                     // a variance
  double squared_error = 0;             // over the entries, at the last sweep or step
  Matrix prior_means, prior_variances;  // a column for each axis
  Vector ridges;  // by slice: its covariance over the inverse of its normal matrix

  const SlicedEntries& entries() const { return *entries_; }
  const TensorShape& shape() const { return entries_->shape(); }
  // Further fitting is to these.
  void use(const SlicedEntries& entries);

  auto along(Index axis) const {
    return factors.block(0, shape().first_slice(axis), rank, shape().size(axis));
  }
  auto along(Index axis) {
    return factors.block(0, shape().first_slice(axis), rank, shape().size(axis));
  }

  // The degrees of freedom of a sum of that many outer products.
  double unknowns(Index components) const;
  // The mean square of a component that is fitted to noise alone.
  double chance() const { return noise * unknowns(1) / entries_->size(); }
  // The mean square over all cells: of each component, and of the difference from another model.
  Vector energies() const;
  double squared_distance(const OuterModel& other) const;
  // By slice: the mean variance of its cells that is due to its own factors.
  Vector slice_variances() const;
  // The same of all cells, due to all factors.
  double mean_variance() const;

  // Adds a component as large as the noise for each row of `directions`, of unit mean square.
  void grow(const Matrix& directions);
  // For each component, what dropping it would cost if the others took over what they can of it.
  std::vector<Removal> removals() const;
  void remove(const Removal& removal);
  // Removes the cheapest, if its loss is below `floor`. Returns whether it did.
  bool drop_weakest(double floor);
  // Gives each component factors of equal norm on all axes.
  void balance();
  // Puts the strongest first.
  void sort();

  // Updates each axis in turn. Without `wary`, the other axes' factors are taken as certain.
  void sweep(bool wary);
  // Sets the noise and the priors to their most likely values, given the last sweep.
  void learn_noise();
  void learn_priors();

  // What the other axes' uncertainty adds, for each entry, to the normal matrix of a slice.
  Matrix spread(Index axis) const;
  // The values less the estimate, for the entries in the order of axis 0.
  Vector residuals() const;

 private:
  // Over the slices of one axis, each weighted by its share of the entries.
  struct Moments {
    Matrix second, covariance;
  };

  void update(Index axis, bool wary);
  void take_moments(Index axis);
  // Of the components, over all cells of a slice of that axis; for -1, of the whole tensor.
  Matrix gram_without(Index axis, const OuterModel& other) const;
  void keep(const std::vector<Index>& components);

  const SlicedEntries* entries_;
  std::vector<Moments> moments_;
  double parameters_ = 0;  // the effective number, at the last sweep
};

}  // namespace ff
