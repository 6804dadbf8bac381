#include "operators/dense_columns.hpp"

#include <cstring>

namespace ff {
namespace {

// Of each column in a band. Shorter runs keep a band in a nearer cache, but stream far worse.
constexpr Index kRunBytes = 8192;

// A complex column times the two parts of a number gives two interleaved arrays, s and t. These go
// from those to the planar product s + i t, and from planar residuals r to r and -i r.
template <class T>
void to_products(const T* s, const T* t, Index size, T* real, T* imaginary) {
  for (Index i = 0; i < size; ++i)
    real[i] = s[2 * i] - t[2 * i + 1], imaginary[i] = s[2 * i + 1] + t[2 * i];
}

template <class T>
void from_residuals(const T* real, const T* imaginary, Index size, T* s, T* t) {
  for (Index i = 0; i < size; ++i)
    s[2 * i] = real[i], s[2 * i + 1] = t[2 * i] = imaginary[i], t[2 * i + 1] = -real[i];
}

}  // namespace

template <class T>
DenseColumns<T>::DenseColumns(const MatrixView& view) : view_(view) {
  rows = view.rows;
  cols = view.cols;
  complex = view.complex;
  precision = kRounding<T>;
  row_cost_ = length();
}

template <class T>
void DenseColumns<T>::sweep(const Sweep& sweep) const {
  using Dense = Eigen::MatrixX<T>;
  const auto& kernel = kernels().in<T>();
  const Index columns = std::ssize(sweep.columns), width = sweep.rank * parts();
  const Index count = columns * width, entry_bytes = parts() * bytes_of(view_.storage);
  const bool has_input = sweep.columns[0].x, has_output = sweep.columns[0].out;
  const Index band = round_up(
                  std::min((has_input && has_output ? 1 : 4) * kRunBytes / entry_bytes, rows),
                  kPadding),
              stride = parts() * band;
  const Index tasks =
      std::min(tasks_for(sweep, count), round_up(ceil_div(rows, band), team_size()));

  // Calls body(column, where a vector starts in it, the first of the vector's parts here).
  const auto for_each_vector = [&](const auto& body) {
    for (Index k = 0; k < count; k += parts()) body(sweep.columns[k / width], k % width * cols, k);
  };
  Dense x(cols, has_input ? count : 0), totals = Dense::Zero(cols, has_output ? tasks * count : 0);
  for_each_vector([&](const Column& column, Index start, Index k) {
    for (Index part = 0; has_input && part < parts(); ++part)
      x.col(k + part) =
          as_matrix<double>(column.x + start, parts(), cols).row(part).template cast<T>();
  });
  std::vector<Sums> sums(tasks * columns);

  parallel_for(tasks, [&](Index task) {
    Buffer<T> space(count * (complex ? stride + band : band));
    T *mixed = space.data(), *products = complex ? mixed + count * stride : mixed;
    Dense adjoints(cols, has_output ? count : 0);
    for_each_block(sweep, task, tasks, band, [&](Range range, Index) {
      const RowBlock block{view_.data + range.begin * entry_bytes, view_.stride, cols,
                           range.size() * parts()};
      std::fill_n(mixed, count * stride, T(0));
      if (has_input)
        kernel.adjoint[view_.storage](block, {x.data(), cols, count}, {mixed, stride, count});
      for (Index k = 0; complex && k < count; k += 2)
        to_products(mixed + k * stride, mixed + (k + 1) * stride, range.size(), products + k * band,
                    products + (k + 1) * band);
      for (Index c = 0; c < columns; ++c) {
        sums[task * columns + c] += kernel.loss(
            sweep.columns[c].loss,
            {products + c * width * band, band, width, range.begin, range.size(), gain});
      }
      if (!has_output) return;
      for (Index k = 0; complex && k < count; k += 2)
        from_residuals(products + k * band, products + (k + 1) * band, range.size(),
                       mixed + k * stride, mixed + (k + 1) * stride);
      kernel.forward[view_.storage](block, {mixed, stride, count}, {adjoints.data(), cols, count});
      totals.middleCols(task * count, count) += adjoints;
    });
  });

  collect(sweep, sums, columns);
  for_each_vector([&](const Column& column, Index start, Index k) {
    for (Index task = 0; has_output && task < tasks; ++task) {
      for (Index part = 0; part < parts(); ++part)
        as_matrix<double>(column.out + start, parts(), cols).row(part) +=
            column.step * widened(totals.col(task * count + k + part).transpose());
    }
  });
}

template <class T>
void DenseColumns<T>::read_row(Index row, double* out) const {
  with_storage(view_.storage, [&]<class S>(S) {
    for (Index j = 0, step = parts(); j < cols; ++j) {
      const S* entry = reinterpret_cast<const S*>(view_.data + j * view_.stride) + row * step;
      for (Index part = 0; part < step; ++part) out[j * step + part] = gain * entry[part];
    }
  });
}

template <class T>
Vector DenseColumns<T>::column_energy(const double* weight, Random&) const {
  const Vector weights = weight
                             ? flatten<double>(Matrix::Map(weight, 1, rows).replicate(parts(), 1))
                             : Vector::Ones(rows * parts());
  Vector energy(length());
  parallel_ranges(cols, ceil_div(kVectorGrain, rows), [&](Range range) {
    with_storage(view_.storage, [&]<class S>(S) {
      for (Index j = range.begin; j < range.end; ++j) {
        const auto column = Eigen::VectorX<S>::Map(
            reinterpret_cast<const S*>(view_.data + j * view_.stride), weights.size());
        energy.segment(j * parts(), parts())
            .setConstant((gain * widened(column)).cwiseAbs2().dot(weights));
        checkpoint();
      }
    });
  });
  return energy;
}

void gather_rows(const MatrixView& view, Range range, char* tile) {
  with_storage(view.storage, [&]<class S>(S) {
    const auto copy = [&](auto bytes) {
      for (Index first = 0; first < view.cols; first += 8) {
        const Index last = std::min(first + 8, view.cols);
        for (Index j = first + 16; j < std::min(last + 16, view.cols); ++j) {
          for (Index i = range.begin * bytes; i < range.end * bytes; i += 64)
            __builtin_prefetch(view.data + j * view.stride + i);
        }
        for (Index i = 0; i < range.size(); ++i) {
          for (Index j = first; j < last; ++j) {
            std::memcpy(tile + (i * view.cols + j) * bytes,
                        view.data + j * view.stride + (range.begin + i) * bytes, bytes);
          }
        }
      }
    };
    view.complex ? copy(std::integral_constant<Index, 2 * sizeof(S)>())
                 : copy(std::integral_constant<Index, sizeof(S)>());
  });
}

template class DenseColumns<float>;
template class DenseColumns<double>;

}  // namespace ff
