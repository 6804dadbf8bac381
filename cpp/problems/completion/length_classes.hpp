// A regression adds up the covariances of the lines that it meets, which costs several times more
// than its Gram matrix. Under much noise no single entry matters to a covariance, so that lines of
// about one length have about the same. It is then enough to count the lines of each class.
#pragma once

#include "data/samples.hpp"
#include "kernels/regression.hpp"

namespace ff {

// Of the lines of one side. Lengths within a class differ by less than a factor of 2.
class LengthClasses {
 public:
  // The `readers` are the lines of the other side.
  LengthClasses(const Lines& lines, const Lines& readers);

  // For each class, the mean over its entries of the line's covariance times its weight.
  Matrix usual_covariances(const Matrix& covariances, const Vector& weights) const;
  // From that reader on: how many of each one's entries lie in each class.
  const float* met_by(Index reader) const { return &met_[reader * kSpreadClasses]; }

 private:
  std::vector<std::uint8_t> classes_;
  Vector shares_;  // of a line in the entries of its class
  Buffer<float> met_;
};

}  // namespace ff
