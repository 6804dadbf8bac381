#include "problems/ptychography/pyramid.hpp"

namespace ff::imaging {

// Chaikin's subdivision: fine points 2i and 2i + 1 lie a quarter of the way from either end of the
// coarse interval i.
LightMap refined(const LightMap& coarse, Index rows, Index cols) {
  LightMap fine(rows, cols);
  parallel_ranges(rows, ceil_div(kVectorGrain, cols), [&](Range range) {
    Eigen::ArrayXf line;
    for (Index i = range.begin; i < range.end; ++i) {
      const float share = i % 2 ? 0.75f : 0.25f;
      line = (1 - share) * coarse.row(i / 2) + share * coarse.row(i / 2 + 1);
      float* out = &fine(i, 0);
      for (Index j = 0; j < cols / 2; ++j) {
        out[2 * j] = 0.75f * line[j] + 0.25f * line[j + 1];
        out[2 * j + 1] = 0.25f * line[j] + 0.75f * line[j + 1];
      }
      if (cols % 2) out[cols - 1] = 0.75f * line[cols / 2] + 0.25f * line[cols / 2 + 1];
    }
  });
  return fine;
}

LightMap coarsened(const LightMap& fine) {
  constexpr float kTaps[] = {0.25f, 0.75f, 0.75f, 0.25f};  // of fine points 2i - 2 to 2i + 1
  LightMap coarse(ceil_div(fine.rows(), 2) + 1, ceil_div(fine.cols(), 2) + 1);
  parallel_ranges(coarse.rows(), ceil_div(kVectorGrain, fine.cols()), [&](Range range) {
    Eigen::ArrayXf line;
    for (Index i = range.begin; i < range.end; ++i) {
      line.setZero(2 * coarse.cols() + 2);
      for (Index tap = 0; tap < 4; ++tap) {
        const Index row = 2 * i - 2 + tap;
        if (row >= 0 && row < fine.rows())
          line.segment(2, fine.cols()) += kTaps[tap] * fine.row(row);
      }
      float* out = &coarse(i, 0);
      for (Index j = 0; j < coarse.cols(); ++j) {
        out[j] = kTaps[0] * (line[2 * j] + line[2 * j + 3]) +
                 kTaps[1] * (line[2 * j + 1] + line[2 * j + 2]);
      }
    }
  });
  return coarse;
}

Pyramid::Pyramid(Index rows, Index cols, std::vector<LightMap> scales)
    : rows_(rows), cols_(cols), scales_(std::move(scales)) {
  for (const LightMap& scale : scales_) {
    const bool used = (scale != 0).any();
    starts_.push_back(used ? size_ : -1);
    if (used) size_ += scale.size();
  }
}

LightMap Pyramid::field(const double* coefficients) const {
  LightMap sum = LightMap::Zero(scales_.back().rows(), scales_.back().cols());
  for (Index level = std::ssize(scales_) - 1; level >= 0; --level) {
    const LightMap& scale = scales_[level];
    if (starts_[level] >= 0) {
      sum +=
          scale *
          RealImage::Map(coefficients + starts_[level], scale.rows(), scale.cols()).cast<float>();
    }
    sum = level == 0 ? refined(sum, rows_, cols_)
                     : refined(sum, scales_[level - 1].rows(), scales_[level - 1].cols());
  }
  return sum;
}

void Pyramid::pull_back(const LightMap& gradient, double* of_coefficients) const {
  LightMap sum;
  for (Index level = 0; level < std::ssize(scales_); ++level) {
    sum = coarsened(level == 0 ? gradient : sum);
    if (starts_[level] < 0) continue;
    RealImage::Map(of_coefficients + starts_[level], sum.rows(), sum.cols()) =
        (scales_[level] * sum).cast<double>();
  }
}

}  // namespace ff::imaging
