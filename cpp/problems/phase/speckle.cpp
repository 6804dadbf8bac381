#include "problems/phase/speckle.hpp"

#include <cmath>

#include "operators/masks.hpp"

namespace ff {
namespace {

// Speckle exceeds these multiples of its median intensity in one row of a thousand; such rows hold
// about 1% of its energy.
constexpr double kBrightReal = 24;
constexpr double kBrightComplex = 10;
constexpr double kDominantShare = 0.15;
// About a third of the way from the flatness of speckle to that of constant data.
constexpr double kFlatReal = 0.75;
constexpr double kFlatComplex = 0.85;

constexpr Index kMedianSample = 128;
constexpr Index kMomentSample = 2048;

}  // namespace

double whitened_norm(const Signal& signal) {
  if (!signal.geometry->uneven) return signal.typical();
  double energy = 0;
  for (Index i = 0; i < signal.rows; ++i) {
    energy += signal.weight_of(i) * signal.geometry->balance[i] * square(signal.amplitude[i]);
  }
  return std::sqrt(energy / signal.mass);
}

std::vector<Index> dominant_rows(const Model& model, const Signal& signal) {
  const double* balance = signal.geometry->balance_if_uneven();
  const auto power = [&](Index i) {
    return signal.weight_of(i) * (balance ? balance[i] : 1) * square(signal.amplitude[i]);
  };
  std::vector<double> sample;
  for (Index i = 0, step = sampling_step(signal.rows, kMedianSample); i < signal.rows; i += step) {
    if (power(i) > 0) sample.push_back(power(i));
  }
  if (sample.empty()) return {};
  const double limit = (model.width() == 1 ? kBrightReal : kBrightComplex) * quantile(sample, 0.5);
  const Eigen::Array2d energy = parallel_sum(signal.rows, kVectorGrain, [&](Range range) {
    double all = 0;
    double bright = 0;
#pragma omp simd reduction(+ : all, bright)
    for (Index i = range.begin; i < range.end; ++i) {
      const double value = power(i);
      all += value;
      bright += value > limit ? value : 0;
    }
    return Eigen::Array2d(all, bright);
  });
  std::vector<Index> rows;
  for (Index i = 0; energy[1] > kDominantShare * energy[0] && i < signal.rows; ++i) {
    if (power(i) > limit) rows.push_back(i);
  }
  return rows;
}

Vector row_levels(const Model& model, const Signal& signal) {
  const Masks* masks = masks_of(model.op);
  const Index frame = masks ? masks->optics.pixels() : signal.rows;
  Vector levels(signal.rows);
  for (Index first = 0; first < signal.rows; first += frame) {
    double product = 0;
    double energy = 0;
    for (Index i = first; i < first + frame; ++i) {
      const double gain = signal.geometry->row_gain(i);
      levels[i] = gain > 0 ? 1 / gain : 0;
      product += signal.weight_of(i) * levels[i] * signal.amplitude[i];
      energy += signal.weight_of(i) * square(levels[i]);
    }
    levels.segment(first, frame) *= energy > 0 ? product / energy : 0;
  }
  return levels;
}

double flatness(const Signal& signal, const double* amplitude) {
  double count = 0;
  double sum = 0;
  double energy = 0;
  for (Index i = 0, step = sampling_step(signal.rows, kMomentSample); i < signal.rows; i += step) {
    const double weight = signal.weight_of(i);
    const double value = amplitude[i] * signal.geometry->row_gain(i);
    count += weight;
    sum += weight * value;
    energy += weight * value * value;
  }
  return energy > 0 ? sum * sum / (count * energy) : 0;
}

bool has_low_contrast(const Model& model, const Signal& signal) {
  // The intensities of several vectors are smoother than speckle by nature.
  return model.prior.rank == 1 &&
         flatness(signal, signal.amplitude.data()) > (model.op.complex ? kFlatComplex : kFlatReal);
}

}  // namespace ff
