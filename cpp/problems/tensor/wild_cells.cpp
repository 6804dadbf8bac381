#include "problems/tensor/wild_cells.hpp"

#include <numeric>

#include "problems/completion/wild_cells.hpp"

namespace ff {
namespace {

// The row of each is the number of its entry.
std::vector<WildCell> suspects_among(const TensorEntries& entries) {
  const TensorShape& shape = entries.shape;
  const Cells cells = entries.cells();
  Index axis = 0;
  for (Index other = 1; other < shape.axes(); ++other) {
    if (shape.size(other) < shape.size(axis)) axis = other;
  }
  if (cells.count < shape.size(axis)) return {};
  Buffer<std::int32_t> numbers(cells.count);
  Buffer<std::int32_t> features(cells.count);
  std::iota(numbers.data(), numbers.data() + cells.count, 0);
  for (Index e = 0; e < cells.count; ++e) features[e] = cells[e][axis] - shape.first_slice(axis);
  return find_suspects(collect_samples({.rows = cells.count,
                                        .cols = shape.size(axis),
                                        .count = cells.count,
                                        .row_indices = numbers.data(),
                                        .col_indices = features.data(),
                                        .wide_indices = false,
                                        .values = entries.values.data(),
                                        .storage = kFloat64,
                                        .complex = false,
                                        .may_repeat = true}));
}

TensorEntries without(const TensorEntries& entries, const std::vector<WildCell>& cells) {
  const Index count = entries.values.size();
  const Index axes = entries.shape.axes();
  std::vector<bool> is_dropped(count);
  for (const WildCell& cell : cells) is_dropped[cell.row] = true;
  const Index left = count - std::ssize(cells);
  TensorEntries rest{entries.shape, Buffer<std::int32_t>(left * axes), Vector(left),
                     entries.precision};
  for (Index e = 0, kept = 0; e < count; ++e) {
    if (is_dropped[e]) continue;
    std::ranges::copy(entries.cells()[e], &rest.slices[kept * axes]);
    rest.values[kept++] = entries.values[e];
  }
  return rest;
}

}  // namespace

TensorResult fit_without_wild_cells(TensorEntries& entries,
                                    const std::function<TensorResult(TensorEntries&)>& fit) {
  std::vector<WildCell> wild = suspects_among(entries);
  if (wild.empty()) return fit(entries);
  const TensorEntries all = std::move(entries);
  entries = without(all, wild);
  TensorResult result = fit(entries);
  const auto is_predicted = [&](const WildCell& cell) {
    const double fitted = result.values(all.cells().part({cell.row, cell.row + 1}))[0];
    return !cell.is_wild(std::abs(cell.value - fitted), result.noise_std);
  };
  if (result.report.status != Status::kStopped && std::erase_if(wild, is_predicted) > 0) {
    entries = without(all, wild);
    result = fit(entries);
  }
  for (const WildCell& cell : wild) {
    std::ranges::copy(all.cells()[cell.row], std::back_inserter(result.rejected));
  }
  mention_wild_cells(std::ssize(wild), result.report);
  return result;
}

}  // namespace ff
