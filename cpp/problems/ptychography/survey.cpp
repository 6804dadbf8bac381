#include "problems/ptychography/survey.hpp"

#include <numbers>

namespace ff::imaging {
namespace {

// A frame with less than this share of the median light was taken with the shutter closed.
constexpr double kEmptyShare = 0.01;
// Equal readings in fewer frames than this may be chance.
constexpr double kFramesToJudge = 12;
// A pixel that has light in this share of frames has at least 1.6 photons in each, so that its
// neighbour is not dark in all of them by chance.
constexpr double kOftenLit = 0.8;
// No peak of a pattern that the detector resolves is this much higher than all neighbours but one.
constexpr double kHotRatio = 8;

using Mask = ImageOf<bool>;

struct PixelStatistics {
  RealImage count, lit, sum, least, most;
  double median_light = 0;

  // Without each pixel's largest reading, which may be a cosmic ray.
  RealImage mean() const {
    return (count >= kFramesToJudge).select((sum - most).max(0) / (count - 1), sum / count.max(1));
  }
  Mask often_lit() const { return lit > kOftenLit * count; }
};

PixelStatistics gather(const Instrument& instrument, const Frames& sample) {
  const Detector& detector = instrument.detector;
  const Index frames = std::ssize(sample.values);
  std::vector<double> lights(frames);
  parallel_for(frames,
               [&](Index k) { lights[k] = Scanner::read(detector, sample, k).max(0).sum(); });
  std::vector<double> sorted = lights;
  std::erase(sorted, 0);
  const RealImage zero = RealImage::Zero(detector.valid.rows(), detector.valid.cols());
  PixelStatistics s{zero, zero, zero, zero + HUGE_VAL, zero, sorted.empty() ? 0 : median(sorted)};
  const double least_light = instrument.is_fourier() ? 0 : kEmptyShare * s.median_light;
  for (Index k = 0; k < frames; ++k) {
    checkpoint();
    if (lights[k] <= least_light) continue;
    const RealImage frame = Scanner::read(detector, sample, k);
#pragma omp simd
    for (Index i = 0; i < frame.size(); ++i) {
      const double value = frame(i);
      s.count(i) += value >= 0 ? 1.0 : 0.0;
      s.lit(i) += value > 0 ? 1.0 : 0.0;
      s.sum(i) += value > 0 ? value : 0.0;
      s.least(i) = std::min(s.least(i), value >= 0 ? value : HUGE_VAL);
      s.most(i) = std::max(s.most(i), value);
    }
  }
  return s;
}

// The eight pixels around one, on a periodic detector.
std::array<double, 8> neighbours(const RealImage& image, Index i, Index j) {
  const Index up = (i == 0 ? image.rows() : i) - 1;
  const Index left = (j == 0 ? image.cols() : j) - 1;
  const Index down = i + 1 == image.rows() ? 0 : i + 1;
  const Index right = j + 1 == image.cols() ? 0 : j + 1;
  return {image(up, left), image(up, j),      image(up, right), image(i, left),
          image(i, right), image(down, left), image(down, j),   image(down, right)};
}

// Isolated peaks, except where the direct beam of a wide probe may lie.
Mask hot_pixels(const PixelStatistics& s) {
  const RealImage mean = s.mean();
  Mask hot = s.often_lit();
  for (Index i = 0; i < mean.rows(); ++i) {
    for (Index j = 0; j < mean.cols(); ++j) {
      const auto around = neighbours(mean, i, j);
      const auto rivals_it = [&](double other) { return kHotRatio * other >= mean(i, j); };
      hot(i, j) = hot(i, j) && std::count_if(around.begin(), around.end(), rivals_it) < 2;
    }
  }
  hot(0, 0) = false;
  hot(mean.rows() / 2, mean.cols() / 2) = false;
  return hot;
}

// Runs of dark pixels, along the rows, that have light at both ends: dead pixels, the gaps between
// modules and the shadow of a beam stop.
Mask shadows(const Mask& dark, const Mask& lit) {
  Mask found = Mask::Zero(dark.rows(), dark.cols());
  const Index width = dark.cols();
  for (Index i = 0; i < dark.rows(); ++i) {
    for (Index start = 0; start < width; ++start) {
      if (!lit(i, start)) continue;
      Index end = start + 1;
      while (dark(i, end % width)) ++end;
      if (!lit(i, end % width) || end - start > width / 4) continue;
      for (Index j = start + 1; j < end; ++j) found(i, j % width) = true;
    }
  }
  return found;
}

Mask faulty_pixels(const PixelStatistics& s) {
  const Mask judged = s.count >= kFramesToJudge;
  const Mask stuck = s.least == s.most && s.most > 0;
  const Mask dark = s.most == 0;
  const Mask lit = s.often_lit();
  return judged && (stuck || hot_pixels(s) || shadows(dark, lit) ||
                    shadows(dark.transpose(), lit.transpose()).transpose());
}

// Gives each gap the mean of its known neighbours, from its edge inward.
RealImage fill_gaps(RealImage image) {
  if ((image < 0).all()) return RealImage::Zero(image.rows(), image.cols());
  while ((image < 0).any()) {
    checkpoint();
    const RealImage known = image;
    for (Index i = 0; i < image.rows(); ++i) {
      for (Index j = 0; j < image.cols(); ++j) {
        if (known(i, j) >= 0) continue;
        const auto around = neighbours(known, i, j);
        const auto values = Eigen::Array<double, 8, 1>::Map(around.data());
        if ((values >= 0).any()) image(i, j) = values.max(0).sum() / (values >= 0).count();
      }
    }
  }
  return image;
}

// Whether the light lies nearer to the middle of the frame than to its corners.
bool is_centered(const RealImage& mean) {
  const auto cosines = [](Index size) -> Eigen::ArrayXd {
    return (Eigen::ArrayXd::LinSpaced(size, 0, size - 1) * (2 * std::numbers::pi / size)).cos();
  };
  return (mean.rowwise().sum() * cosines(mean.rows())).sum() +
             (mean.colwise().sum().transpose() * cosines(mean.cols())).sum() <
         0;
}

}  // namespace

void survey(Instrument& instrument, const Frames& sample) {
  Detector& detector = instrument.detector;
  PixelStatistics statistics = gather(instrument, sample);
  // Faulty pixels may hide an empty frame, which in turn hides other faulty pixels.
  for (int look = 0; look < 2; ++look) {
    const Mask faulty = faulty_pixels(statistics);
    if (!faulty.any()) break;
    detector.valid *= (!faulty).cast<std::uint8_t>();
    statistics = gather(instrument, sample);
  }
  const RealImage mean = fill_gaps((statistics.count > 0).select(statistics.mean(), kGap));
  if (std::isnormal(mean.mean())) detector.scale = 1 / mean.mean();
  instrument.mean_frame = detector.scale * mean;
  if (!instrument.is_fourier()) {
    instrument.least_light = kEmptyShare * detector.scale * statistics.median_light;
  }
  if (instrument.geometry == Geometry::kFarField && is_centered(mean)) {
    detector.center = {mean.rows() / 2, mean.cols() / 2};
  }
}

}  // namespace ff::imaging
