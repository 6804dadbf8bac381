// Large average submatrices (Shabalin, Weigman, Perou and Nobel, 2009) of the 0/1 pattern of
// outliers: from the columns of one row, take in turn the best rows and the best columns.
#include "problems/robust/patch.hpp"

#include <cmath>
#include <numeric>

#include "problems/robust/user_form.hpp"

namespace ff {
namespace {

constexpr int kSeeds = 8;  // one bit each in a byte
constexpr int kRounds = 4;
constexpr double kMajority = 0.5;  // the breakdown point of a median
constexpr double kReach = 0.95;    // the quantile of a patch's magnitudes that is its reach

using Lines = std::vector<Index>;

double log_choose(double n, double k) {
  const auto x_log_x = [](double x) { return x > 0 ? x * std::log(x) : 0; };
  return x_log_x(n) - x_log_x(k) - x_log_x(n - k);
}

// Minus the log of Chernoff's bound on finding so many outliers among these cells.
double surprise(double count, double cells, double rate) {
  count = std::min(count, cells);
  if (count <= rate * cells) return 0;
  return -count * std::log(rate) - (cells - count) * std::log1p(-rate) - log_choose(cells, count);
}

class PatchSearch {
 public:
  PatchSearch(const Separation& job, const Outliers& outliers)
      : job_(job), outliers_(outliers), rate_(std::ssize(outliers.values) / job.entries()) {}

  std::optional<DensePatch> best() const {
    const Lines seeds = choose_seeds();
    Matrix overlaps = overlaps_with(seeds);
    std::optional<DensePatch> best;
    for (Index k = 0; k < std::ssize(seeds); ++k) {
      overlaps(seeds[k], k) = 0;  // That a row overlaps itself is no evidence.
      const std::optional<DensePatch> patch = grow(columns_of(seeds[k]), overlaps.col(k));
      if (patch && (!best || patch->coherence > best->coherence)) best = patch;
    }
    return best;
  }

 private:
  template <class Body>
  void for_each_in(Index row, const Body& body) const {
    for (Index e = outliers_.starts[row]; e < outliers_.starts[row + 1]; ++e) {
      body(Index(outliers_.columns[e]), outliers_.values[e]);
    }
  }

  Lines columns_of(Index row) const {
    return {outliers_.columns.begin() + outliers_.starts[row],
            outliers_.columns.begin() + outliers_.starts[row + 1]};
  }

  // Rows with many outliers: the 1st, 2nd, 4th and so on, so as not to meet just one patch.
  Lines choose_seeds() const {
    Lines order(job_.data.rows);
    std::iota(order.begin(), order.end(), 0);
    const auto count = [&](Index i) { return outliers_.starts[i + 1] - outliers_.starts[i]; };
    std::ranges::stable_sort(order, std::greater(), count);
    Lines seeds;
    for (Index place = 0; place < std::ssize(order) && std::ssize(seeds) < kSeeds;
         place += 1 + place / 2) {
      seeds.push_back(order[place]);
    }
    return seeds;
  }

  // For each row and seed, the outliers in the same columns. A byte for each seed lets one addition
  // count for all; the bytes are emptied before they can overflow.
  Matrix overlaps_with(const Lines& seeds) const {
    std::vector<std::uint64_t> marks(job_.data.cols);
    for (Index k = 0; k < std::ssize(seeds); ++k) {
      for_each_in(seeds[k], [&](Index j, double) { marks[j] |= std::uint64_t(1) << 8 * k; });
    }
    Matrix overlaps = Matrix::Zero(job_.data.rows, kSeeds);
    for (Index i = 0; i < job_.data.rows; ++i) {
      for (Index e = outliers_.starts[i]; e < outliers_.starts[i + 1];) {
        std::uint64_t counts = 0;
        for (const Index end = std::min<Index>(e + 255, outliers_.starts[i + 1]); e < end; ++e) {
          counts += marks[outliers_.columns[e]];
        }
        for (int k = 0; k < kSeeds; ++k) overlaps(i, k) += counts >> 8 * k & 255;
      }
    }
    return overlaps;
  }

  // The lines of an axis that make the most surprising patch with `across`, given their outliers
  // there. Gaps are taken to spread evenly along each line.
  Lines best_lines(Axis axis, const Vector& counts, const Lines& across) const {
    const double share = job_.seen(other_axis(axis))(across).sum() / job_.entries();
    const Vector cells = (job_.seen(axis) * share).cwiseMax(counts);
    Lines order;
    for (Index line = 0; line < counts.size(); ++line) {
      // Halfway from chance to a majority.
      if (counts[line] > cells[line] * (rate_ + kMajority) / 2) order.push_back(line);
    }
    std::ranges::stable_sort(order, std::greater(), [&](Index line) {
      return (counts[line] - rate_ * cells[line]) / std::sqrt(cells[line]);
    });
    double count = 0, area = 0, best_score = 0;
    Index best_size = 0;
    for (Index k = 0; k < std::ssize(order); ++k) {
      count += counts[order[k]];
      area += cells[order[k]];
      const double score = surprise(count, area, rate_) - log_choose(counts.size(), k + 1);
      if (score <= best_score) continue;
      best_score = score;
      best_size = k + 1;
    }
    order.resize(best_size);
    return order;
  }

  Vector indicator(Axis axis, const Lines& lines) const {
    Vector result = Vector::Zero(job_.seen(axis).size());
    result(lines).setOnes();
    return result;
  }

  std::optional<DensePatch> grow(Lines cols, Vector row_counts) const {
    Lines rows;
    for (int round = 0; round < kRounds; ++round) {
      checkpoint();
      if (round > 0) {
        const Vector chosen = indicator(Axis::kColumns, cols);
        row_counts.setZero();
        for (Index i = 0; i < job_.data.rows; ++i) {
          for_each_in(i, [&](Index j, double) { row_counts[i] += chosen[j]; });
        }
      }
      rows = best_lines(Axis::kRows, row_counts, cols);
      if (rows.empty()) return std::nullopt;
      Vector col_counts = Vector::Zero(job_.data.cols);
      for (const Index i : rows) for_each_in(i, [&](Index j, double) { ++col_counts[j]; });
      cols = best_lines(Axis::kColumns, col_counts, rows);
      if (cols.empty()) return std::nullopt;
    }
    return examine(rows, cols);
  }

  double observed_cells(const Lines& rows, const Vector& in_cols) const {
    if (job_.entries() == job_.area()) return rows.size() * in_cols.sum();
    Limits all = Limits::uniform(job_.data.rows, job_.data.cols, INFINITY);
    all.influence = Influence::kCount;
    const Matrix no_left(job_.data.rows, 0), no_right(job_.data.cols, 0), chosen = in_cols;
    Trimmed sums;
    job_.data.trim({no_left, no_right}, all, {no_left, chosen}, sums);
    job_.monitor.count_passes(1);
    return sums.rows(rows, 0).sum();
  }

  // The largest u^T S v that alternation finds, over vectors of signs, for the signs S of the
  // patch.
  double sign_agreement(const Lines& rows, const Vector& in_cols) const {
    Vector v = Vector::Zero(job_.data.cols);
    for_each_in(rows[0], [&](Index j, double value) { v[j] = std::copysign(in_cols[j], value); });
    double agreement = 0;
    for (int round = 0; round < kRounds; ++round) {
      Vector pull = Vector::Zero(job_.data.cols);
      for (const Index i : rows) {
        double u = 0;
        for_each_in(i, [&](Index j, double value) { u += value > 0 ? v[j] : -v[j]; });
        for_each_in(i, [&](Index j, double value) {
          pull[j] += (u >= 0) == (value > 0) ? in_cols[j] : -in_cols[j];
        });
      }
      agreement = pull.lpNorm<1>();
      v = pull.cwiseSign();
    }
    return agreement;
  }

  std::optional<DensePatch> examine(const Lines& rows, const Lines& cols) const {
    const Index height = std::ssize(rows), width = std::ssize(cols);
    const Index parts = job_.data.complex ? 2 : 1;  // which are outliers together
    if (height < 2 || width < 2 * parts) return std::nullopt;
    const Vector in_cols = indicator(Axis::kColumns, cols);
    const Vector row_gain = line_gains(job_.data, Axis::kRows),
                 col_gain = line_gains(job_.data, Axis::kColumns);
    std::vector<double> sizes;
    for (const Index i : rows) {
      for_each_in(i, [&](Index j, double value) {
        if (in_cols[j] > 0) sizes.push_back(std::abs(value) / (row_gain[i] * col_gain[j]));
      });
    }
    const double count = sizes.size(), cells = observed_cells(rows, in_cols);
    const double choices = log_choose(job_.data.rows, height) + log_choose(job_.data.cols, width);
    if (count <= kMajority * cells || surprise(count, cells, rate_) <= parts * choices)
      return std::nullopt;
    // By Hoeffding's bound, the best of 2^(height + width) patterns agrees so well with random
    // signs.
    const double chance = std::sqrt(2 * std::log(2) * (height + width - 1) * count);
    return DensePatch{height, width, quantile(sizes, kReach),
                      (sign_agreement(rows, in_cols) - chance) / cells};
  }

  const Separation& job_;
  const Outliers& outliers_;
  const double rate_;
};

}  // namespace

std::optional<DensePatch> find_patch(const Separation& job, const Outliers& outliers) {
  const double count = outliers.values.size();
  if (count == 0 || count >= job.entries()) return std::nullopt;
  return PatchSearch(job, outliers).best();
}

}  // namespace ff
