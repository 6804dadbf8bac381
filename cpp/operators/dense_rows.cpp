#include "operators/dense_rows.hpp"

namespace ff {
namespace {

constexpr Index kBlockBytes = 128 << 10;  // this block and the next must share the L2 cache

}  // namespace

template <class T>
DenseRows<T>::DenseRows(const MatrixView& view, bool padded) : view_(view) {
  rows = view.rows;
  cols = view.cols;
  complex = view.complex;
  precision = kRounding<T>;
  row_cost_ = length();
  padded_length_ = round_up(length(), kPadding);
  read_length_ = padded ? padded_length_ : length();
}

template <class T>
void DenseRows<T>::pack(const Sweep& sweep, T* vectors) const {
  const Index size = length();
  for (const Column& column : sweep.columns) {
    for (Index r = 0; r < sweep.rank; ++r, vectors += parts() * padded_length_) {
      kernels().in<T>().pack(column.x + r * size,
                             column.origin ? column.origin + r * size : nullptr, size,
                             {vectors, padded_length_, parts()});
    }
  }
}

template <class T>
void DenseRows<T>::unpack(const Sweep& sweep, T* totals, Index tasks) const {
  const Index size = length();
  const Index task_stride = std::ssize(sweep.columns) * sweep.rank * parts() * padded_length_;
  for (const Column& column : sweep.columns) {
    for (Index r = 0; r < sweep.rank; ++r, totals += parts() * padded_length_) {
      for (Index task = 0; complex && task < tasks; ++task) {
        kernels().in<T>().merge_parts({totals + task * task_stride, padded_length_, 2});
      }
      kernels().in<T>().gather({totals, task_stride, tasks}, nullptr, nullptr, sweep.free,
                               column.step, column.out + r * size, size);
    }
  }
}

template <class T>
void DenseRows<T>::sweep(const Sweep& sweep) const {
  const auto& kernel = kernels().in<T>();
  const Index columns = std::ssize(sweep.columns), width = sweep.rank * parts();
  const Index count = columns * width, bundle = count * padded_length_;
  const bool has_input = sweep.columns[0].x, has_output = sweep.columns[0].out;
  const Index row_bytes = length() * bytes_of(view_.storage);
  // Many vectors cost more to reload than the rows do.
  const Index block_rows =
      std::clamp<Index>(kBlockBytes / row_bytes / 4 * 4, count > 4 ? 8 : 4, count > 4 ? 64 : 256);
  const Index tasks = tasks_for(sweep, count), block_stride = round_up(block_rows, kPadding);
  const bool prefetch = rows * row_bytes > kCachedBytes;  // Otherwise it only slows a sweep.

  Workspace& space = workspaces_.local();
  T* vectors = space.vectors.at_least(has_input ? bundle : 0);
  T* all_totals = space.totals.at_least(has_output ? tasks * bundle : 0);
  T* all_products = space.products.at_least(tasks * count * block_stride);
  const Index sums_stride = columns + 8;  // keeps the tasks off each other's cache lines
  space.sums.assign(tasks * sums_stride, {});
  if (has_input) pack(sweep, vectors);

  parallel_for(tasks, [&](Index task) {
    T* totals = has_output ? all_totals + task * bundle : nullptr;
    T* products = all_products + task * count * block_stride;
    if (has_output) std::fill_n(totals, bundle, T(0));
    Sums* sums = &space.sums[task * sums_stride];
    for_each_block(sweep, task, tasks, block_rows, [&](Range range, Index next) {
      const RowBlock block{view_.data + range.begin * view_.stride,
                           view_.stride,
                           range.size(),
                           read_length_,
                           prefetch ? view_.data + next * view_.stride : nullptr,
                           has_input && has_output};
      if (has_input) {
        kernel.forward[view_.storage](block, {vectors, padded_length_, count},
                                      {products, block_stride, count});
      } else {
        std::fill_n(products, count * block_stride, T(0));
      }
      for (Index c = 0; c < columns; ++c) {
        sums[c] += kernel.loss(sweep.columns[c].loss,
                               {products + c * width * block_stride, block_stride, width,
                                range.begin, range.size(), gain, row_scale.data()});
      }
      if (has_output) {
        kernel.adjoint[view_.storage](block, {products, block_stride, count},
                                      {totals, padded_length_, count});
      }
    });
  });

  collect(sweep, space.sums, sums_stride);
  if (has_output) unpack(sweep, all_totals, tasks);
}

template <class T>
void DenseRows<T>::read_row(Index row, double* out) const {
  const double scale = row_scale.empty() ? gain : gain * row_scale[row];
  with_storage(view_.storage, [&]<class S>(S) {
    const S* source = reinterpret_cast<const S*>(view_.data + row * view_.stride);
    for (Index j = 0, size = length(); j < size; ++j) out[j] = scale * source[j];
  });
}

template <class T>
Vector DenseRows<T>::column_energy(const double* weight, Random&) const {
  Vector energy = parallel_sum(rows, ceil_div(kGrain, length()), [&](Range range) {
    Vector total = Vector::Zero(length()), row(length());
    for (Index i = range.begin; i < range.end; ++i) {
      read_row(i, row.data());
      total += (weight ? weight[i] : 1.0) * row.cwiseAbs2();
      if (i % 64 == 0) checkpoint();
    }
    return total;
  });
  return share_between_parts(std::move(energy));
}

template class DenseRows<float>;
template class DenseRows<double>;

}  // namespace ff
