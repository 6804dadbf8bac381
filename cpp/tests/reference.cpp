#include "tests/reference.hpp"

#include <cmath>

#include "tests/harness.hpp"

namespace ff::test {
namespace {

using Numbers = std::vector<double>;

Numbers draw(Index size, Random& random) {
  Numbers values(size);
  random.fill_normal(values.data(), size);
  return values;
}

bool close(const Numbers& found, const Numbers& expected, double tolerance) {
  double error = 0, size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += square(found[i] - expected[i]);
    size += square(expected[i]);
  }
  return error <= square(tolerance) * size;
}

// Calls body(entry, index in a vector, index in the planar products) for the real form of a matrix.
template <class Body>
void for_each_real_entry(const Reference& matrix, Index rank, const Body& body) {
  const Index parts = matrix.complex ? 2 : 1;
  for (Index k = 0; k < rank; ++k) {
    for (Index i = 0; i < matrix.rows; ++i) {
      for (Index j = 0; j < matrix.cols; ++j) {
        const Complex entry = matrix(i, j);
        const Index in = (k * matrix.cols + j) * parts, out = k * parts * matrix.rows + i;
        body(entry.real(), in, out);
        if (!matrix.complex) continue;
        body(-entry.imag(), in + 1, out);
        body(entry.imag(), in, out + matrix.rows);
        body(entry.real(), in + 1, out + matrix.rows);
      }
    }
  }
}

// What a column should give for the loss sum_i weight_i |(A x + offset)_i|^2 / 2.
struct Trial {
  Numbers x, out, weight, offset, record;
  Numbers products, change;  // expected
  double value = 0;
  static constexpr double kStep = -0.5;

  Trial(const Reference& matrix, double gain, Index rank, bool has_input, Random& random) {
    const Index width = rank * (matrix.complex ? 2 : 1);
    x = draw(width * matrix.cols, random);
    out = draw(width * matrix.cols, random);
    weight = draw(matrix.rows, random);
    for (double& entry : weight) entry = std::abs(entry);
    offset = draw(width * matrix.rows, random);
    record.resize(offset.size());

    products = offset;
    if (has_input) {
      for_each_real_entry(matrix, rank,
                          [&](double a, Index j, Index i) { products[i] += gain * a * x[j]; });
    }
    for (Index i = 0; i < std::ssize(products); ++i)
      value += weight[i % matrix.rows] * square(products[i]) / 2;
    change.resize(out.size());
    for_each_real_entry(matrix, rank, [&](double a, Index j, Index i) {
      change[j] += kStep * gain * a * weight[i % matrix.rows] * products[i];
    });
  }

  Column column(bool has_input, bool has_output) {
    const Loss loss{.weight = weight.data(),
                    .offset = offset.data(),
                    .record = record.data(),
                    .stride = std::ssize(weight)};
    return {has_input ? x.data() : nullptr, has_output ? out.data() : nullptr, loss, kStep};
  }
};

void check_sweep(const Operator& op, std::vector<Trial> trials, Index rank, bool has_input,
                 bool has_output, int threads, double tolerance) {
  const Case label(format("input %d, output %d, %d threads", has_input, has_output, threads));
  std::vector<Column> columns;
  for (Trial& trial : trials) {
    columns.push_back(trial.column(has_input, has_output));
    for (size_t j = 0; has_output && j < trial.out.size(); ++j) trial.change[j] += trial.out[j];
  }
  run_team(threads, [] {}, [&] { op.sweep({columns, rank}); });
  for (size_t c = 0; c < trials.size(); ++c) {
    FF_CHECK(close(trials[c].record, trials[c].products, tolerance));
    FF_CHECK(close({columns[c].sums.value}, {trials[c].value}, tolerance));
    if (has_output) FF_CHECK(close(trials[c].out, trials[c].change, tolerance));
  }
}

}  // namespace

void check_sweeps(const Operator& op, const Reference& matrix, double gain, double tolerance) {
  FF_CHECK(op.rows == matrix.rows && op.cols == matrix.cols && op.complex == matrix.complex);
  Random random(1);
  for (const Index rank : {1, 2, 3, 8}) {
    for (const Index count : {1, 2, 5}) {
      const Case label(format("rank %td, %td columns", rank, count));
      for (const bool has_input : {true, false}) {
        std::vector<Trial> trials;
        for (Index c = 0; c < count; ++c)
          trials.emplace_back(matrix, gain, rank, has_input, random);
        check_sweep(op, trials, rank, has_input, true, 1, tolerance);
        check_sweep(op, trials, rank, has_input, true, 3, tolerance);
        if (has_input) check_sweep(op, trials, rank, true, false, 3, tolerance);
      }
    }
  }
}

}  // namespace ff::test
