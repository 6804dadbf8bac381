// A linear map A that offers one primitive, the sweep: for each block of rows, form A x, let the
// loss rewrite it, and add its adjoint while the rows are in cache.
//
// An unknown is `rank` vectors, one after another, with complex entries interleaved. Arrays with an
// entry for each row are planar: one array of `rows` numbers for each real component.
#pragma once

#include <optional>
#include <span>
#include <stdexcept>

#include "kernels/loss.hpp"
#include "linalg/vectors.hpp"
#include "runtime/buffer.hpp"
#include "runtime/team.hpp"

namespace ff {

// out += step A^H r(A (x - origin)), for one unknown with its own loss.
struct Column {
  const double* x = nullptr;  // null: the products are `loss.offset` alone
  double* out = nullptr;      // null: no adjoint. May be x.
  Loss loss = {};
  double step = 1;
  const double* origin = nullptr;  // only for operators whose `anchors` is set
  Sums sums = {};                  // filled in by the sweep
};

// All columns of a sweep must agree on whether they have an `x` and an `out`.
struct Sweep {
  std::span<Column> columns;
  Index rank = 1;
  std::span<const Index> groups = {};  // if given, a block Kaczmarz step on these groups of rows
  const double* free = nullptr;        // with `groups`: 1 where a vector may move, else 0
};

// How to cut a pass into block Kaczmarz steps, for rows balanced to equal norms.
struct Subsets {
  Index group_rows, groups_per_step;
  double step;
};

// Between planar arrays of `rows` entries and interleaved complex ones. Real data is unchanged.
Vector to_planar(Vector interleaved, Index rows, bool complex);
Vector to_interleaved(Vector planar, Index rows, bool complex);

class Operator {
 public:
  virtual ~Operator() = default;

  Index rows = 0, cols = 0;
  bool complex = false;
  // The map is `gain` times the user's matrix; once surveyed, its entries have mean square 1.
  double gain = 1;
  double precision = 0;  // relative error of a product

  Buffer<double> row_energy;  // squared norms, if known and not all equal
  Vector diagonal_gram;       // A^H A for balanced rows, by real component, if that is diagonal

  Index parts() const { return complex ? 2 : 1; }
  Index length() const { return cols * parts(); }

  virtual void sweep(const Sweep&) const = 0;

  // A cheaper, rougher version of the same map, if there is one.
  virtual const Operator* coarse() const { return nullptr; }
  // Whether it is so much cheaper that it pays to keep exact products and let it supply the change.
  bool anchors = false;

  // `unknowns` counts real numbers; `free_share` of a vector's entries may move.
  virtual std::optional<Subsets> subsets(Index /*unknowns*/, double /*free_share*/) const {
    return std::nullopt;
  }

  // Single rows, as `length()` numbers.
  virtual bool has_rows() const { return false; }
  // Whether reading a few of them costs little beside a pass.
  virtual bool has_cheap_rows() const { return has_rows(); }
  virtual void read_row(Index /*row*/, double* /*out*/) const {}

  // sum_i weight_i |A_ij|^2 by real component; `weight` may be null. Estimated unless overridden.
  virtual Vector column_energy(const double* weight, Random&) const;

  // One column. A gradient, if asked for, is overwritten.
  Sums evaluate(const Vector& x, const Loss& loss, Vector* gradient = nullptr) const;
  // Planar products, and the adjoint of planar residuals.
  Vector forward(const Vector& x) const;
  Vector adjoint(const Vector& residuals) const;
  // The product with a matrix of the operator's own field.
  template <class Scalar>
  MatrixOf<Scalar> times(const MatrixOf<Scalar>& vectors) const {
    const Vector products = to_interleaved(forward(flatten(vectors)), rows, complex);
    return as_matrix<Scalar>(products.data(), rows, vectors.cols());
  }
  // Rewrites planar products to their residuals.
  Sums apply_loss(const Loss& loss, Vector& products) const;

 protected:
  // Gives both components of each complex entry their sum.
  Vector share_between_parts(Vector energy) const;
};

// Rows count as uneven if their energies deviate from the mean by this share of it.
constexpr double kUnevenSpread = 0.5;

struct NotFinite : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// The relative error that rounding leaves in a product computed in T.
template <class T>
constexpr double kRounding = sizeof(T) == 4 ? 1e-7 : 2e-16;

// One item for each member of the team, so that threads can sweep the same operator at once.
template <class T>
class PerWorker {
 public:
  T& local() const {
    auto& item = items_[worker_index()];
    if (!item) item = std::make_unique<T>();
    return *item;
  }

 private:
  mutable std::unique_ptr<T> items_[kMaxThreads];
};

}  // namespace ff
