#include "problems/phase/rivals.hpp"

#include <cmath>

#include "operators/masks.hpp"

namespace ff {
namespace {

// A rival changes the amplitudes by less than this share of its change to the signal; a generic
// step changes them by 0.7 of it or more.
constexpr double kHardToTell = 0.3;

// The two largest entries, and their share of the energy.
struct Pair {
  Index first;
  Index second;
  double large;
  double small;
  double share;
};

Vector entry_sizes(const Operator& op, const Vector& x) {
  const Vector squares = x.reshaped(op.length(), x.size() / op.length()).rowwise().squaredNorm();
  return squares.reshaped(op.parts(), op.cols).colwise().sum().cwiseSqrt();
}

Pair largest_two(const Operator& op, const Vector& x) {
  Vector sizes = entry_sizes(op, x);
  Pair pair{};
  pair.large = sizes.maxCoeff(&pair.first);
  sizes[pair.first] = 0;
  pair.small = sizes.maxCoeff(&pair.second);
  pair.share = (square(pair.large) + square(pair.small)) / x.squaredNorm();
  return pair;
}

Vector amplitudes(const Operator& op, Signal& signal, const Vector& x) {
  signal.monitor.count_passes(1);
  return op.forward(x).reshaped(op.rows, x.size() / op.cols).rowwise().norm();
}

std::optional<Vector> swapped_pair(const Model& model, Signal& signal, Vector x) {
  if (!has_dominant_entries(model, signal, x)) return std::nullopt;
  const Operator& op = model.op;
  const Vector norms = op.column_energy(nullptr, signal.random).cwiseSqrt();
  signal.monitor.count_passes(1);
  const Pair pair = largest_two(op, x.cwiseProduct(norms));
  if (!(pair.small > 0)) return std::nullopt;

  Vector own = Vector::Zero(x.size());
  Vector other = own;
  for (const auto& [j, ratio] : {std::pair{pair.first, pair.small / pair.large},
                                 std::pair{pair.second, pair.large / pair.small}}) {
    auto entry = x.segment(j * op.parts(), op.parts());
    own.segment(j * op.parts(), op.parts()) = entry;
    entry *= ratio;
    other.segment(j * op.parts(), op.parts()) = entry;
  }
  const double change = (own - other).cwiseProduct(norms).norm();
  if (distance(amplitudes(op, signal, own), amplitudes(op, signal, other)) > kHardToTell * change) {
    return std::nullopt;
  }
  return x;
}

// The wave behind the first mask, conjugated and flipped within the box where it may be lit.
Vector twin_image(const Masks& masks, const Vector& free, const Vector& x) {
  const Shape& shape = masks.shape;
  const Index size = volume(shape);
  Eigen::VectorXcd mask = Eigen::VectorXcd::Ones(size);
  if (masks.data && masks.storage == kFloat32) {
    mask = Eigen::VectorXcf::Map(static_cast<const std::complex<float>*>(masks.data), size)
               .cast<Complex>();
  } else if (masks.data) {
    mask = Eigen::VectorXcd::Map(static_cast<const Complex*>(masks.data), size);
  }
  const auto is_lit = [&](Index j) { return mask[j] != 0.0 && (!free.size() || free[2 * j] > 0); };
  const auto place = [&](Index j) {
    return Shape{j / (shape[1] * shape[2]), j / shape[2] % shape[1], j % shape[2]};
  };
  Shape low = shape;
  Shape high = {};
  for (Index j = 0; j < size; ++j) {
    for (int axis = 0; axis < 3 && is_lit(j); ++axis) {
      low[axis] = std::min(low[axis], place(j)[axis]);
      high[axis] = std::max(high[axis], place(j)[axis]);
    }
  }
  const Index corners =
      ((low[0] + high[0]) * shape[1] + low[1] + high[1]) * shape[2] + low[2] + high[2];
  const auto entries = as_matrix<Complex>(x.data(), size, 1).col(0);
  Eigen::VectorXcd twin = Eigen::VectorXcd::Zero(size);
  for (Index j = 0; j < size; ++j) {
    if (is_lit(j)) twin[j] = std::conj(mask[corners - j] * entries[corners - j]) / mask[j];
  }
  Vector flat = flatten<Complex>(twin);
  if (free.size()) flat.array() *= free.array();
  return flat;
}

// 1 for the rows of a matrix that hold a number clear of rounding.
Vector non_zero_rows(const Operator& op, const Matrix& values) {
  constexpr double kAboveRounding = 30;
  const Vector sizes = values.rowwise().norm();
  return (sizes.array() > kAboveRounding * op.precision * sizes.maxCoeff()).cast<double>();
}

// The entries that share a kept row with any of `from`, by products with random vectors.
Vector neighbours(const Operator& op, Signal& signal, const Vector& from) {
  const Vector on_entries = from.transpose().replicate(op.parts(), 1).reshaped();
  const Vector image =
      op.forward(random_vector(op.length(), signal.random).cwiseProduct(on_entries));
  Vector rows = non_zero_rows(op, image.reshaped(op.rows, op.parts()));
  if (!signal.weight.empty()) rows.array() *= as_vector(signal.weight).array();
  const Vector back = op.adjoint(
      random_vector(image.size(), signal.random).cwiseProduct(rows.replicate(op.parts(), 1)));
  signal.monitor.count_passes(1);
  return non_zero_rows(op, back.reshaped(op.parts(), op.cols).transpose());
}

bool has_a_full_row(const Operator& op) {
  if (const Masks* masks = masks_of(op)) return !masks->optics.near_field();
  if (!op.has_rows()) return false;
  Vector row(op.length());
  op.read_row(0, row.data());
  return (entry_sizes(op, row).array() > 0).all();
}

}  // namespace

bool has_dominant_entries(const Model& model, const Signal& signal, const Vector& x) {
  if (model.prior.rank > 1) return false;
  Geometry diagonal;
  diagonal.scale = signal.geometry->scale;
  Vector z = x;
  diagonal.to_whitened(z);
  return largest_two(model.op, z).share > 0.5;
}

std::vector<Vector> near_symmetries(const Model& model, Signal& signal, const Vector& x) {
  std::vector<Vector> rivals;
  if (std::optional<Vector> swapped = swapped_pair(model, signal, x)) rivals.push_back(*swapped);
  const Masks* masks = masks_of(model.op);
  if (masks && !masks->optics.near_field() && model.prior.rank == 1) {
    Vector twin = twin_image(*masks, model.prior.free, x);
    const Vector own = amplitudes(model.op, signal, x);
    const double change = distance(amplitudes(model.op, signal, twin), own) / norm(own);
    if (change < kHardToTell * std::min(1.0, model.distance(twin, x))) rivals.push_back(twin);
  }
  return rivals;
}

Index count_groups(const Model& model, Signal& signal, double error) {
  constexpr Index kMostGroups = 8;  // Each takes passes, and two are enough for a doubt.
  constexpr double kClearOfError = 3;
  constexpr double kLeastError = 1e-6;  // what an exact fit may leave of a zero
  const Operator& op = model.op;
  if (model.prior.nonnegative || has_a_full_row(op)) return 1;
  const Vector sizes = entry_sizes(op, signal.x);
  const double doubt = kClearOfError * std::max(error, kLeastError) * sizes.norm();
  Vector left = (sizes.array() > doubt / std::sqrt(op.cols)).select(sizes, 0);
  Index groups = 0;
  while (groups < kMostGroups && left.norm() > doubt) {
    Index seed;
    double energy = square(left.maxCoeff(&seed));
    left[seed] = 0;
    for (Vector front = Vector::Unit(op.cols, seed); front.any() && left.any();) {
      front = (left.array() > 0).select(neighbours(op, signal, front), 0);
      energy += left.cwiseProduct(front).squaredNorm();
      left.array() *= 1 - front.array();
    }
    // Flipping a faint group stays within the error; and the strongest entries come first.
    if (energy <= square(doubt / 2)) break;
    ++groups;
  }
  return std::max<Index>(1, groups);
}

}  // namespace ff
