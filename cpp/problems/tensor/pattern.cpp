#include "problems/tensor/pattern.hpp"

#include <numeric>
#include <unordered_set>

namespace ff {
namespace {

// A tenth of the entries, but no more than it takes to know an error to about a per cent.
constexpr double kHeldOutShare = 0.1, kEnoughHeldOut = 30000;

// Of the entries from which the number of fibres is estimated.
constexpr double kSampleSize = 20000;

// The share of the gaps that lie in fibres along that axis with no entry at all.
double share_in_empty_fibres(const Cells& cells, Index axis, const FibreDraws& draw) {
  const TensorShape& shape = *cells.shape;
  const double sampled =
      std::min(1.0, std::max(kSampleSize, 100.0 * shape.size(axis)) / cells.count);
  std::unordered_set<double> fibres;
  double entries = 0;
  for (Index e = 0; e < cells.count; ++e) {
    if (const double key = draw(cells[e], axis); key < sampled) {
      fibres.insert(key);
      ++entries;
    }
  }
  const double used_fibres = cells.count * fibres.size() / std::max(1.0, entries);
  const double gaps = shape.cells() - cells.count;
  return std::clamp((shape.cells() - used_fibres * shape.size(axis)) / std::max(1.0, gaps), 0.0,
                    1.0);
}

Index root_of(std::vector<std::int32_t>& parents, Index node) {
  while (parents[node] != node) node = parents[node] = parents[parents[node]];
  return node;
}

}  // namespace

Index hold_out(TensorEntries& entries, Random& random) {
  const Cells cells = entries.cells();
  const Index axes = entries.shape.axes();
  Vector in_fibres(axes);
  const FibreDraws census_draw(entries.shape, random);
  parallel_for(
      axes, [&](Index axis) { in_fibres[axis] = share_in_empty_fibres(cells, axis, census_draw); });
  in_fibres /= std::max(1.0, in_fibres.sum());

  const double share = std::min(kHeldOutShare, kEnoughHeldOut / cells.count);
  const double alone = 1 - in_fibres.sum();
  const FibreDraws draw(entries.shape, random);
  const auto is_held_out = [&](Index e) {
    bool held = draw(cells[e], -1) < share * alone;
    for (Index axis = 0; axis < axes; ++axis)
      held |= draw(cells[e], axis) < share * in_fibres[axis];
    return held;
  };

  Index kept = cells.count;
  for (Index e = cells.count - 1; e >= 0; --e) {
    if (e % 65536 == 0) checkpoint();
    if (!is_held_out(e)) continue;
    --kept;
    std::swap(entries.values[e], entries.values[kept]);
    for (Index a = 0; a < axes; ++a) {
      std::swap(entries.slices[e * axes + a], entries.slices[kept * axes + a]);
    }
  }
  // With very few entries or fibres, the draws may take none of them, or all.
  return std::clamp<Index>(cells.count - kept, std::min<Index>(1, cells.count / 2),
                           cells.count / 2);
}

Vector empty_slices(const Cells& cells) {
  Vector empty = Vector::Ones(cells.shape->slices());
  for (Index k = 0; k < cells.count * cells.shape->axes(); ++k) empty[cells.slices[k]] = 0;
  return empty;
}

Index unlinked_groups(const Cells& cells) {
  const TensorShape& shape = *cells.shape;
  const Vector empty = empty_slices(cells);
  const auto used_slices = [&](Index axis) {
    return shape.size(axis) - Index(empty.segment(shape.first_slice(axis), shape.size(axis)).sum());
  };
  Index most = 1;
  std::vector<std::int32_t> parents(shape.slices());
  for (Index a = 0; a < shape.axes(); ++a) {
    for (Index b = 0; b < a; ++b) {
      std::iota(parents.begin(), parents.end(), 0);
      Index groups = used_slices(a) + used_slices(b);
      for (Index e = 0; e < cells.count && groups > 1; ++e) {
        const Index first = root_of(parents, cells[e][a]), second = root_of(parents, cells[e][b]);
        parents[first] = second;
        groups -= first != second;
      }
      most = std::max(most, groups);
      checkpoint();
    }
  }
  return most;
}

double bottleneck(const Cells& cells, Random& random) {
  // A sample of the entries with this many for each slice shows a bottleneck as well as all do.
  constexpr Index kEntriesASlice = 50, kSteps = 12;
  const TensorShape& shape = *cells.shape;
  const Index stride = std::max<Index>(1, cells.count / (kEntriesASlice * shape.slices())) | 1;
  Eigen::ArrayXd counts = Eigen::ArrayXd::Zero(shape.slices());
  for (Index e = 0; e < cells.count; e += stride) counts(cells[e]) += 1;

  double largest = 0;
  for (Index a = 0; a < shape.axes(); ++a) {
    for (Index b = 0; b < a; ++b) {
      // Power iteration: each step takes the mean of x over a slice's entries, less the overall
      // mean.
      Eigen::ArrayXd x = random_vector(shape.slices(), random);
      double size = 1;
      for (Index step = 0; step < kSteps && size > 0; ++step) {
        const Index from = step % 2 ? a : b, to = step % 2 ? b : a;
        const auto own = Eigen::seqN(shape.first_slice(to), shape.size(to));
        x(own) = 0;
        for (Index e = 0; e < cells.count; e += stride) x[cells[e][to]] += x[cells[e][from]];
        const double total = counts(own).sum();
        x(own) = x(own) / counts(own).max(1) - x(own).sum() / total;
        size = std::sqrt((counts(own) * x(own).square()).sum() / total);
        x(own) /= size;
        checkpoint();
      }
      largest = std::max(largest, size);
    }
  }
  return largest;
}

}  // namespace ff
