#include "operators/sparse.hpp"

#include "operators/row_operator.hpp"

namespace ff {
namespace {

constexpr Index kBlockRows = 128;

class Sparse final : public RowOperator {
 public:
  Sparse(const SparseRows& matrix, Storage storage, Index columns)
      : matrix_(matrix), storage_(storage) {
    rows = matrix.rows;
    cols = columns;
    complex = matrix.complex;
    precision = storage == kFloat32 ? kRounding<float> : kRounding<double>;
    row_cost_ = 4 * parts() * (matrix.starts[rows] / rows + 1);
  }

  void survey() {
    Buffer<RowSize> sizes(rows);
    const Index entry_bytes = parts() * bytes_of(storage_);
    parallel_ranges(rows, ceil_div(kGrain, row_cost_), [&](Range range) {
      for (Index i = range.begin; i < range.end; ++i) {
        const Index first = matrix_.starts[i], count = matrix_.starts[i + 1] - first;
        kernels().survey[storage_](
            {static_cast<const char*>(matrix_.values) + first * entry_bytes, 0, 1, count * parts()},
            &sizes[i], nullptr);
      }
    });
    adopt_row_sizes(*this, sizes);
  }

  void sweep(const Sweep& sweep) const override {
    const Index columns = std::ssize(sweep.columns), width = sweep.rank * parts();
    const Index count = columns * width, size = count * cols;
    const bool has_input = sweep.columns[0].x, has_output = sweep.columns[0].out;
    const Index tasks = std::min<Index>(tasks_for(sweep, count), team_size());
    Workspace& space = workspaces_.local();
    double* x = space.vectors.at_least(size);
    double* totals = space.totals.at_least(tasks * size);
    std::vector<Sums> sums(tasks * columns);
    if (has_input) {
      for_each_entry(
          sweep, [&](const Column& column, Index own, Index packed) { x[packed] = column.x[own]; });
    }
    parallel_for(tasks, [&](Index task) {
      Buffer<double> products(count * kBlockRows);
      if (has_output) std::fill_n(totals + task * size, size, 0.0);
      for_each_block(sweep, task, tasks, kBlockRows, [&](Range range, Index) {
        SparseRows block = matrix_;
        block.starts += range.begin;
        block.rows = range.size();
        if (has_input) {
          kernels().sparse_forward[storage_](block, x, count, {products.data(), kBlockRows, count});
        } else {
          std::fill_n(products.data(), products.size(), 0);
        }
        for (Index c = 0; c < columns; ++c) {
          sums[task * columns + c] += kernels().twice.loss(
              sweep.columns[c].loss, {&products[c * width * kBlockRows], kBlockRows, width,
                                      range.begin, range.size(), gain});
        }
        if (has_output) {
          kernels().sparse_adjoint[storage_](block, {products.data(), kBlockRows, count}, count,
                                             totals + task * size);
        }
      });
    });
    collect(sweep, sums, columns);
    if (!has_output) return;
    for_each_entry(sweep, [&](const Column& column, Index own, Index packed) {
      double total = 0;
      for (Index task = 0; task < tasks; ++task) total += totals[task * size + packed];
      column.out[own] += column.step * (sweep.free ? sweep.free[own % length()] : 1) * total;
    });
  }

  void read_row(Index row, double* out) const override {
    std::fill_n(out, length(), 0);
    for_each_value(row, [&](Index j, double value) { out[j] += value; });
  }

  Vector column_energy(const double* weight, Random&) const override {
    Vector energy = Vector::Zero(length());
    for (Index i = 0; i < rows; ++i) {
      for_each_value(
          i, [&](Index j, double value) { energy[j] += (weight ? weight[i] : 1) * value * value; });
    }
    return share_between_parts(std::move(energy));
  }

 private:
  struct Workspace {
    Buffer<double> vectors, totals;
  };

  // Pairs each number of each column with its place in the kernels' layout.
  template <class Body>
  void for_each_entry(const Sweep& sweep, const Body& body) const {
    const Index step = parts(), count = std::ssize(sweep.columns) * sweep.rank * step;
    parallel_ranges(cols, ceil_div(kVectorGrain, count), [&](Range range) {
      for (Index first = range.begin; first < range.end; first += kBlockRows) {
        const Index last = std::min(first + kBlockRows, range.end);
        for (Index k = 0; k < count; ++k) {
          const Column& column = sweep.columns[k / step / sweep.rank];
          const Index start = k / step % sweep.rank * length() + k % step;
          for (Index j = first; j < last; ++j) body(column, start + j * step, j * count + k);
        }
      }
    });
  }

  template <class Body>
  void for_each_value(Index row, const Body& body) const {
    with_storage(storage_, [&]<class S>(S) {
      const S* values = static_cast<const S*>(matrix_.values);
      for (Index e = matrix_.starts[row]; e < matrix_.starts[row + 1]; ++e) {
        for (Index p = 0; p < parts(); ++p)
          body(matrix_.columns[e] * parts() + p, gain * values[e * parts() + p]);
      }
    });
  }

  SparseRows matrix_;
  Storage storage_;
  PerWorker<Workspace> workspaces_;
};

}  // namespace

std::unique_ptr<Operator> make_sparse(const SparseRows& matrix, Storage storage, Index cols,
                                      Preparation preparation) {
  auto op = std::make_unique<Sparse>(matrix, storage, cols);
  if (preparation != Preparation::kNone) op->survey();
  return op;
}

}  // namespace ff
