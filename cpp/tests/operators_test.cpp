// Every operator, in each of its layouts and element types, against a dense matrix.
#include "operators/dense.hpp"
#include "operators/sparse.hpp"
#include "operators/split.hpp"
#include "tests/harness.hpp"
#include "tests/reference.hpp"

namespace ff::test {
namespace {

// The least; one with a tail after the vectors of every level; one that a team cuts up.
constexpr std::pair<Index, Index> kShapes[] = {{1, 1}, {37, 19}, {141, 67}};

// Small integers, which every element type holds exactly.
Reference integers(Index rows, Index cols, bool complex, Index least = -50) {
  Random random(rows);
  Reference matrix{rows, cols, complex};
  for (Complex& entry : matrix.entries) {
    entry.real(least + 1 + random.below(100));
    if (complex) entry.imag(least + 1 + random.below(100));
  }
  return matrix;
}

double tolerance_of(const Operator& op) { return 100 * op.precision; }

void check_rows(const Operator& op, const Reference& matrix) {
  std::vector<double> row(op.length());
  for (Index i = 0; i < op.rows; ++i) {
    op.read_row(i, row.data());
    for (Index j = 0; j < op.cols; ++j) {
      const Complex found = op.complex ? Complex(row[2 * j], row[2 * j + 1]) : row[j];
      FF_CHECK(std::abs(found - op.gain * matrix(i, j)) < 1e-12);
    }
  }
}

template <class S>
void check_dense(Storage storage, const Reference& matrix, bool column_major) {
  const Case label(format("%td x %td, storage %d, complex %d, column-major %d", matrix.rows,
                          matrix.cols, int(storage), matrix.complex, column_major));
  // The lines are further apart than they are long, as in a slice of a larger array.
  const Index parts = matrix.complex ? 2 : 1;
  const Index stride = ((column_major ? matrix.rows : matrix.cols) + 3) * parts;
  std::vector<S> stored(stride * (column_major ? matrix.cols : matrix.rows), S(99));
  for (Index i = 0; i < matrix.rows; ++i) {
    for (Index j = 0; j < matrix.cols; ++j) {
      S* entry = &stored[column_major ? j * stride + i * parts : i * stride + j * parts];
      entry[0] = S(matrix(i, j).real());
      if (matrix.complex) entry[1] = S(matrix(i, j).imag());
    }
  }
  const auto op = make_dense({reinterpret_cast<const char*>(stored.data()), storage, matrix.complex,
                              matrix.rows, matrix.cols, stride * Index(sizeof(S)), column_major},
                             Preparation::kCompact);
  check_sweeps(*op, matrix, op->gain, tolerance_of(*op));
  check_rows(*op, matrix);
  if (const Operator* coarse = op->coarse())
    check_sweeps(*coarse, matrix, op->gain, 10 * coarse->precision);
}

FF_TEST(dense_operators_match_the_matrix) {
  for_each_storage([]<class S>(Storage storage, S) {
    for (const auto& [rows, cols] : kShapes) {
      for (const bool complex : {false, true}) {
        if (complex && std::is_integral_v<S>) continue;
        const Reference matrix = integers(rows, cols, complex, std::is_signed_v<S> ? -50 : 150);
        check_dense<S>(storage, matrix, false);
        check_dense<S>(storage, matrix, true);
      }
    }
  });
}

template <class S>
void check_sparse(Storage storage, Reference matrix) {
  const Case label(format("%td x %td, storage %d, complex %d", matrix.rows, matrix.cols,
                          int(storage), matrix.complex));
  std::vector<std::int64_t> starts = {0};
  std::vector<std::int32_t> columns;
  std::vector<S> values;
  for (Index i = 0; i < matrix.rows; ++i) {
    for (Index j = 0; j < matrix.cols; ++j) {
      // Rows from full to empty.
      if (i % 7 == 6 || j % (i % 7 + 1) != 0) {
        matrix(i, j) = 0;
        continue;
      }
      columns.push_back(std::int32_t(j));
      values.push_back(S(matrix(i, j).real()));
      if (matrix.complex) values.push_back(S(matrix(i, j).imag()));
    }
    starts.push_back(std::ssize(columns));
  }
  const auto op =
      make_sparse({starts.data(), columns.data(), values.data(), matrix.rows, matrix.complex},
                  storage, matrix.cols, Preparation::kSurvey);
  check_sweeps(*op, matrix, op->gain, tolerance_of(*op));
  check_rows(*op, matrix);
}

FF_TEST(sparse_operators_match_the_matrix) {
  for (const auto& [rows, cols] : kShapes) {
    for (const bool complex : {false, true}) {
      check_sparse<float>(kFloat32, integers(rows, cols, complex));
      check_sparse<double>(kFloat64, integers(rows, cols, complex));
    }
  }
}

class WholeProducts final : public SplitOperator {
 public:
  explicit WholeProducts(const Reference& matrix) : matrix_(matrix) {
    rows = matrix.rows;
    cols = matrix.cols;
    complex = matrix.complex;
    precision = kRounding<double>;
  }

 private:
  void multiply(const Vectors& inputs, const Vectors& outputs, bool adjoint) const override {
    const Vector& in = *inputs;
    Vector& out = *outputs;
    const Index from = adjoint ? rows : cols, to = adjoint ? cols : rows;
    const Index count = in.size() / (from * parts());
    for (Index k = 0; k < count; ++k) {
      for (Index i = 0; i < to; ++i) {
        Complex sum = 0;
        for (Index j = 0; j < from; ++j) {
          const double* x = in.data() + (k * from + j) * parts();
          const Complex entry = adjoint ? std::conj(matrix_(j, i)) : matrix_(i, j);
          sum += entry * Complex(x[0], complex ? x[1] : 0);
        }
        out[(k * to + i) * parts()] = sum.real();
        if (complex) out[(k * to + i) * 2 + 1] = sum.imag();
      }
    }
  }

  const Reference& matrix_;
};

FF_TEST(operators_of_whole_products_match_the_matrix) {
  for (const bool complex : {false, true}) {
    const Reference matrix = integers(37, 19, complex);
    WholeProducts op(matrix);
    op.probe();
    check_sweeps(op, matrix, op.gain, tolerance_of(op));
  }
}

}  // namespace
}  // namespace ff::test
