#include "problems/tensor/grid.hpp"

#include <numeric>

namespace ff {
namespace {

// The eigenvectors of a longer axis would take longer to find than the products take.
constexpr Index kLongestAxis = 320;

constexpr Index kStrip = 192;  // fibres that a product takes at a time, to stay in the cache
constexpr Index kProductGrain = 1 << 20;  // multiplications worth a task

// One digit of the index on an axis of the tensor.
struct Digit {
  Index axis, unit, size;
};

std::vector<Digit> digits_of(const TensorShape& shape) {
  std::vector<Digit> digits;
  for (Index axis = 0; axis < shape.axes(); ++axis) {
    for (Index left = shape.size(axis), unit = 1; left > 1;) {
      const Index size = ceil_div(left, ceil_div(left, kLongestAxis));
      digits.push_back({axis, unit, size});
      unit *= size;
      left = ceil_div(left, size);
    }
  }
  if (digits.empty()) digits.push_back({0, 1, 1});
  std::ranges::stable_sort(digits, {}, &Digit::size);
  return digits;
}

}  // namespace

Grid::Grid(const TensorShape& shape) : shape_(&shape), offsets_(shape.slices(), 0) {
  const std::vector<Digit> digits = digits_of(shape);
  sizes_.resize(digits.size());
  strides_.resize(digits.size());
  pitch_ = round_up(digits.back().size, kPadding);
  storage_ = 1;
  for (Index k = axes() - 1; k >= 0; --k) {
    const Digit& digit = digits[k];
    sizes_[k] = digit.size;
    strides_[k] = storage_;
    storage_ *= k == axes() - 1 ? pitch_ : digit.size;
    for (Index index = 0; index < shape.size(digit.axis); ++index) {
      offsets_[shape.first_slice(digit.axis) + index] +=
          index / digit.unit % digit.size * strides_[k];
    }
  }
}

Index Grid::cells() const { return storage_ / pitch_ * sizes_.back(); }

Vector Grid::unfolded(const Field& field) const {
  const Index last = shape_->axes() - 1, length = shape_->size(last);
  const Index* steps = &offsets_[shape_->first_slice(last)];
  Vector values(Index(shape_->cells()));
  parallel_ranges(values.size() / length, ceil_div(kVectorGrain, length), [&](Range range) {
    for (Index fibre = range.begin; fibre < range.end; ++fibre) {
      Index start = 0;
      for (Index axis = last - 1, rest = fibre; axis >= 0; --axis) {
        start += offsets_[shape_->first_slice(axis) + rest % shape_->size(axis)];
        rest /= shape_->size(axis);
      }
      for (Index k = 0; k < length; ++k) values[fibre * length + k] = field[start + steps[k]];
    }
  });
  return values;
}

void Grid::outer_product(const std::vector<Vector>& vectors, Field& out) const {
  out.resize(storage_);
  Field last = Field::Zero(pitch_);
  last.head(sizes_.back()) = vectors.back().cast<float>();
  parallel_ranges(storage_ / pitch_, ceil_div(kVectorGrain, pitch_), [&](Range range) {
    for (Index fibre = range.begin; fibre < range.end; ++fibre) {
      double product = 1;
      for (Index axis = 0; axis + 1 < axes(); ++axis) {
        product *= vectors[axis][fibre * pitch_ / strides_[axis] % sizes_[axis]];
      }
      out.segment(fibre * pitch_, pitch_) = float(product) * last;
    }
  });
}

Vector Grid::slice_sums(const Field& field, Index axis) const {
  const Index size = sizes_[axis];
  return parallel_sum(storage_ / pitch_, ceil_div(kVectorGrain, pitch_), [&](Range range) {
    Vector sums = Vector::Zero(size);
    for (Index fibre = range.begin; fibre < range.end; ++fibre) {
      const auto values = field.segment(fibre * pitch_, sizes_.back());
      if (axis == axes() - 1) {
        sums += widened(values.matrix());
      } else {
        sums[fibre * pitch_ / strides_[axis] % size] += values.sum();
      }
    }
    return sums;
  });
}

Matrix Grid::slice_gram(const Field& field, Index axis) const {
  const Index size = sizes_[axis], width = round_up(size, kPadding);
  const bool is_last = axis == axes() - 1;
  // The fibres come in runs, within which they are evenly spaced.
  const Index run = is_last ? storage_ / pitch_ : strides_[axis];
  const Index runs = is_last ? 1 : storage_ / (run * size), strips = ceil_div(run, kStrip);
  const Index grain = ceil_div(kProductGrain, std::min(run, kStrip) * size * width);
  return parallel_sum(runs * strips, grain, [&](Range range) {
    Matrix total = Matrix::Zero(size, size);
    Eigen::MatrixXf fibres = Eigen::MatrixXf::Zero(width, kStrip), part(width, size);
    for (Index task = range.begin; task < range.end; ++task) {
      const Index first = task % strips * kStrip, count = std::min(kStrip, run - first);
      if (is_last) {
        fibres.leftCols(count) = Eigen::MatrixXf::Map(&field[first * pitch_], pitch_, count);
      } else {
        const auto block = Eigen::MatrixXf::Map(&field[task / strips * run * size], run, size);
        fibres.topLeftCorner(size, count) = block.middleRows(first, count).transpose();
      }
      kernels().padded_product(
          {size, count, width, fibres.data(), 1, width, fibres.data(), width, part.data(), width});
      total += widened(part.topRows(size));
      checkpoint();
    }
    return total;
  });
}

Eigen::MatrixXf Grid::prepared(const Matrix& map) {
  Eigen::MatrixXf padded = Eigen::MatrixXf::Zero(round_up(map.rows(), kPadding), map.cols());
  padded.topRows(map.rows()) = map.cast<float>();
  return padded;
}

void Grid::multiply_along(Index axis, const Eigen::MatrixXf& map, const float* in,
                          float* out) const {
  const Index size = sizes_[axis], width = map.rows();
  if (axis == axes() - 1) {
    parallel_ranges(storage_ / pitch_, ceil_div(kProductGrain, size * width), [&](Range range) {
      const Index start = range.begin * pitch_;
      kernels().padded_product({range.size(), size, width, in + start, pitch_, 1, map.data(), width,
                                out + start, pitch_});
      checkpoint();
    });
    return;
  }
  constexpr Index kColumns = 64;  // the widest tile of the kernel
  const Index run = strides_[axis], strips = ceil_div(run, kColumns);
  const Index grain = ceil_div(kProductGrain, kColumns * size * size);
  parallel_ranges(storage_ / (run * size) * strips, grain, [&](Range range) {
    for (Index task = range.begin; task < range.end; ++task) {
      const Index first = task % strips * kColumns, start = task / strips * run * size + first;
      kernels().padded_product({size, size, std::min(kColumns, run - first), map.data(), 1, width,
                                in + start, run, out + start, run});
    }
    checkpoint();
  });
}

void Grid::multiply(const std::vector<Eigen::MatrixXf>& maps, const Field& in, Field& out,
                    Field& scratch) const {
  out.resize(storage_);
  scratch.resize(storage_);
  const float* source = in.data();
  for (Index axis = 0; axis < axes(); ++axis) {
    float* target = (axes() - axis) % 2 ? out.data() : scratch.data();
    multiply_along(axis, maps[axis], source, target);
    source = target;
  }
}

}  // namespace ff
