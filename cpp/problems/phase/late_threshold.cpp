#include "problems/phase/late_threshold.hpp"

#include <cmath>
#include <utility>

namespace ff {

double LateThreshold::misfit_of(const Loss& loss, Index i, double modulus) const {
  return std::abs(statistic_ == Statistic::kMedianAmplitudeMisfit
                      ? modulus - loss.amplitude[i]
                      : modulus * modulus - loss.data[i]);
}

double LateThreshold::statistic_of(std::vector<double>& misfits) const {
  if (misfits.empty()) return 0;
  if (statistic_ == Statistic::kMeanIntensityMisfit)
    return Vector::Map(misfits.data(), std::ssize(misfits)).mean();
  return median(misfits);
}

// Misfits shrink at a steady rate. Before that is known, a sample of the rows has to do.
double LateThreshold::guess(const Vector& x, const Loss& loss) {
  if (before_last_ > 0) return last_ * std::clamp(last_ / before_last_, 0.2, 1.0);
  const Index step = std::max<Index>(32, op_.rows / 256), rank = x.size() / op_.length();
  const Index samples = ceil_div(op_.rows, step);
  misfits_.assign(samples, 0);
  parallel_ranges(samples, ceil_div(kVectorGrain, x.size()), [&](Range range) {
    Vector row(op_.length());
    for (Index k = range.begin; k < range.end; ++k) {
      op_.read_row(k * step, row.data());
      const double modulus = with_field(op_.complex, [&]<class S>(S) {
        return as_matrix<S>(row.data(), 1, op_.cols)
            .lazyProduct(as_matrix<S>(x.data(), op_.cols, rank))
            .norm();
      });
      if (!loss.weight || loss.weight[k * step] > 0)
        misfits_[k] = misfit_of(loss, k * step, modulus);
    }
  });
  return statistic_of(misfits_);
}

Sums LateThreshold::gradient(const Vector& x, Loss loss, int slot, double factor,
                             Vector& gradient) {
  const bool fused = op_.has_cheap_rows();
  const Index rows = op_.rows, width = x.size() / op_.cols;
  products_.resize(width * rows);
  moduli_.resize(rows);
  loss.stride = rows;
  loss.constants[slot] = fused ? factor * guess(x, loss) : 0;
  Loss recording = loss;
  recording.record = products_.data();
  recording.modulus = moduli_.data();
  const Sums sums = op_.evaluate(x, recording, fused ? &gradient : nullptr);

  misfits_.clear();
  for (Index i = 0; i < rows; ++i) {
    if (!loss.weight || loss.weight[i] > 0) misfits_.push_back(misfit_of(loss, i, moduli_[i]));
  }
  before_last_ = std::exchange(last_, statistic_of(misfits_));
  if (fused) op_.apply_loss(loss, guessed_ = products_);
  loss.constants[slot] = factor * last_;
  op_.apply_loss(loss, products_);

  std::vector<Index> wrong;
  for (Index i = 0; fused && i < rows; ++i) {
    bool differs = false;
    for (Index e = i; e < products_.size(); e += rows) differs |= products_[e] != guessed_[e];
    if (differs) wrong.push_back(i);
  }
  passes_ = fused && std::ssize(wrong) < rows / 8 ? 1 : 2;
  if (passes_ == 2) {
    gradient = op_.adjoint(products_);
    return sums;
  }
  gradient += parallel_sum(std::ssize(wrong), ceil_div(kVectorGrain, x.size()), [&](Range range) {
    Vector correction = Vector::Zero(x.size()), row(op_.length()), change(width);
    for (Index k = range.begin; k < range.end; ++k) {
      op_.read_row(wrong[k], row.data());
      for (Index part = 0; part < width; ++part)
        change[part] = products_[part * rows + wrong[k]] - guessed_[part * rows + wrong[k]];
      with_field(op_.complex, [&]<class S>(S) {
        const Index rank = width / kParts<S>;
        as_matrix<S>(correction.data(), op_.cols, rank) +=
            as_matrix<S>(row.data(), op_.cols, 1)
                .conjugate()
                .lazyProduct(as_matrix<S>(change.data(), 1, rank));
      });
    }
    return correction;
  });
  return sums;
}

}  // namespace ff
