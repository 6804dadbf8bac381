// Residuals of scattered entries, by the kernel that completion's gradients use.
#include <cmath>

#include "data/residuals.hpp"

namespace ff {
namespace {

class SampledResiduals final : public Residuals {
 public:
  SampledResiduals(Samples samples, bool is_complex) : samples_(std::move(samples)) {
    complex = is_complex;
    rows = samples_.rows.count;
    cols = samples_.cols.count;
    precision = samples_.precision();
  }

  void trim(const Approximant& fit, const Limits& limits, const Approximant& multipliers,
            Trimmed& out) const override {
    out.rows = pass(samples_.rows, {fit.left, fit.right}, multipliers.right, &limits.rows,
                    &limits.cols, limits.influence, nullptr);
    out.cols = pass(samples_.cols, {fit.right, fit.left}, multipliers.left, &limits.cols,
                    &limits.rows, limits.influence, nullptr);
  }

  void rescale(const Vector& by_row, const Vector& by_col) override {
    Residuals::rescale(by_row, by_col);
    samples_.rows.for_each_value(
        [&](Index i, Index j, Index, auto& value) { value *= by_row[i] * by_col[j]; });
    samples_.cols.for_each_value(
        [&](Index j, Index i, Index, auto& value) { value *= by_row[i] * by_col[j]; });
  }

  Limits cuts(const Approximant& fit, double fraction) const override {
    const auto by_line = [&](const Lines& lines, const Approximant& oriented) {
      const Buffer<double> values = residuals(lines, oriented);
      Vector found(lines.count);
      lines.in_parallel(4, 100, [&](Range range) {
        std::vector<double> padded;
        double guess = 0;
        for (Index line = range.begin; line < range.end; ++line) {
          const Index count = lines.entries_of(line);
          padded.assign(values.data() + lines.starts[line], values.data() + lines.starts[line + 1]);
          padded.resize(round_up(count, kPadding), NAN);
          found[line] = guess =
              kernels().twice.largest_after(padded.data(), count, Index(fraction * count), guess);
        }
      });
      return found;
    };
    return {by_line(samples_.rows, fit), by_line(samples_.cols, {fit.right, fit.left})};
  }

  Outliers outliers(const Approximant& fit, const Limits& limits) const override {
    const Lines& lines = samples_.rows;
    const Buffer<double> values = residuals(lines, fit);
    Outliers found;
    for (Index i = 0; i < rows; ++i) {
      for (Index e = lines.starts[i]; e < lines.starts[i + 1]; ++e) {
        if (std::abs(values[e]) <= std::max(limits.rows[i], limits.cols[lines.others[e]])) continue;
        found.columns.push_back(lines.others[e]);
        found.values.push_back(values[e]);
      }
      found.starts.push_back(std::ssize(found.values));
    }
    return found;
  }

  std::vector<double> sample() override {
    const Lines& lines = samples_.rows;
    std::vector<double> sizes;
    with_storage(lines.storage, [&]<class S>(S) {
      const S* values = reinterpret_cast<const S*>(lines.values.data());
      const Index step = ceil_div(lines.entries() + 1, 1024);
      bool lit = false;
      for (Index e = 0; e < lines.entries(); ++e) {
        if (e % step && (lit || values[e] == 0)) continue;
        sizes.push_back(std::abs(double(values[e])));
        lit |= values[e] != 0;
      }
    });
    return sizes;
  }

 private:
  Buffer<double> residuals(const Lines& lines, const Approximant& fit) const {
    Buffer<double> values(lines.entries());
    pass(lines, fit, Matrix(fit.right.rows(), 0), nullptr, nullptr, Influence::kTrim,
         values.data());
    return values;
  }

  // A feature holds the other side's factor, then its multipliers, which the fit gives no weight.
  Matrix pass(const Lines& lines, const Approximant& fit, const Matrix& multipliers,
              const Vector* own_limits, const Vector* other_limits, Influence influence,
              double* values) const {
    if (stored_gain_ != gain) {
      samples_.rescale(Vector::Constant(cols, gain / stored_gain_), Matrix::Zero(1, cols));
      stored_gain_ = gain;
    }
    const Index rank = fit.left.cols(), count = multipliers.cols(),
                width = std::max<Index>(1, rank + count);
    Matrix features = Matrix::Zero(round_up(width, 8), fit.right.rows()),
           result(lines.count, count + kTallies);
    features.topRows(rank) = fit.right.transpose();
    features.middleRows(rank, count) = multipliers.transpose();
    lines.in_parallel(10 + width / 2.0, 40, [&](Range range) {
      Matrix own = Matrix::Zero(width, range.size()), sums(width, range.size()),
             tallies(int(kTallies), range.size());
      own.topRows(rank) = fit.left.middleRows(range.begin, range.size()).transpose();
      kernels().row_residuals[lines.storage](
          lines.view(range),
          {own.data(), features.data(), width, features.rows(), count ? sums.data() : nullptr,
           own_limits ? own_limits->data() + range.begin : nullptr,
           other_limits ? other_limits->data() : nullptr, influence, tallies.data(),
           values ? values + lines.starts[range.begin] : nullptr});
      result.block(range.begin, 0, range.size(), count) = sums.middleRows(rank, count).transpose();
      result.block(range.begin, count, range.size(), kTallies) = tallies.transpose();
    });
    return result;
  }

  mutable Samples samples_;  // The gain is multiplied in on first use.
  mutable double stored_gain_ = 1;
};

// The real and imaginary parts, in alternate columns.
Samples split_parts(const Lines& lines, Index cols) {
  std::vector<std::int32_t> row_indices, col_indices;
  for (Index i = 0; i < lines.count; ++i) {
    for (Index e = 2 * lines.starts[i]; e < 2 * lines.starts[i + 1]; ++e) {
      row_indices.push_back(i);
      col_indices.push_back(2 * lines.others[e / 2] + e % 2);
    }
  }
  return collect_samples({lines.count, 2 * cols, std::ssize(row_indices), row_indices.data(),
                          col_indices.data(), false, lines.values.data(), lines.storage, false,
                          true});
}

}  // namespace

std::unique_ptr<Residuals> sampled_residuals(const Triplets& entries) {
  Samples samples = collect_samples(entries);
  if (entries.complex) samples = split_parts(samples.rows, entries.cols);
  return std::make_unique<SampledResiduals>(std::move(samples), entries.complex);
}

}  // namespace ff
