// Sources of residuals. For rows that other processes hold, each method of Residuals becomes a
// Query, which every holder of a chunk answers with a Reply.
#include "bindings/residuals.hpp"

#include <pybind11/functional.h>

namespace ff {
namespace {

enum class Ask { kSample, kTrim, kCuts, kOutliers };

struct Query {
  Ask ask;
  double gain;
  bool sharp;
  Vector row_gain, col_gain;  // empty if there are none
  Matrix left, right;
  Limits limits;
  Matrix left_multipliers, right_multipliers;
  double fraction;

  Query for_rows(Index start, Index stop) const {
    if (start < 0 || stop < start || stop > left.rows()) throw py::index_error("no such rows");
    const auto rows = Eigen::seqN(start, stop - start);
    Query part = *this;
    if (row_gain.size() > 0) part.row_gain = row_gain(rows);
    part.left = left.middleRows(start, stop - start);
    part.limits.rows = limits.rows(rows);
    part.left_multipliers = left_multipliers.middleRows(start, stop - start);
    return part;
  }
};

// Only the part that was asked for is filled in.
struct Reply {
  std::vector<double> sample;
  Trimmed sums;  // or the cuts, as one column each
  Outliers outliers;
};

void require(bool holds, const char* what) {
  if (!holds) throw std::invalid_argument(format("a chunk of M does not match %s", what));
}

Reply answer(const ResidualSource& source, const Query& q, const Settings& settings) {
  Reply reply;
  Session(settings).run(source.entries, [&] {
    const std::unique_ptr<Residuals> data = source.build();
    require(data->rows == q.left.rows() && data->cols == q.right.rows() && !data->transposed,
            "the shape and type of its array");
    data->gain = q.gain;
    if (q.row_gain.size() > 0) data->rescale(q.row_gain, q.col_gain);
    if (q.sharp) data->sharpen();
    const Approximant fit{q.left, q.right};
    switch (q.ask) {
      case Ask::kSample:
        reply.sample = data->sample();
        break;
      case Ask::kTrim:
        data->trim(fit, q.limits, {q.left_multipliers, q.right_multipliers}, reply.sums);
        break;
      case Ask::kCuts: {
        const Limits cuts = data->cuts(fit, q.fraction);
        reply.sums = {cuts.rows, cuts.cols};
        break;
      }
      case Ask::kOutliers:
        reply.outliers = data->outliers(fit, q.limits);
    }
  });
  return reply;
}

// The replies of all chunks, in the order of their rows.
using Broadcast = std::function<std::vector<Reply>(Query)>;

class RemoteResiduals final : public Residuals {
 public:
  RemoteResiduals(std::array<Index, 2> shape, bool is_complex, bool is_single, bool may_sharpen,
                  const Broadcast& broadcast)
      : may_sharpen_(may_sharpen), broadcast_(broadcast) {
    complex = is_complex;
    rows = shape[0];
    cols = shape[1] * (complex ? 2 : 1);
    precision = is_single ? kRounding<float> : kRounding<double>;
  }

  void trim(const Approximant& fit, const Limits& limits, const Approximant& multipliers,
            Trimmed& out) const override {
    Query q = query(Ask::kTrim, fit, limits);
    q.left_multipliers = multipliers.left;
    q.right_multipliers = multipliers.right;
    const std::vector<Reply> replies = broadcast_(std::move(q));
    out.rows = stacked_rows(replies, multipliers.right.cols() + kTallies);
    out.cols = Matrix::Zero(cols, multipliers.left.cols() + kTallies);
    for (const Reply& reply : replies) out.cols += column_sums(reply, out.cols.cols());
  }

  // No chunk holds a whole column, so a column gets the median of its chunks' cuts.
  Limits cuts(const Approximant& fit, double fraction) const override {
    Query q = query(Ask::kCuts, fit, Limits::uniform(rows, cols, 0));
    q.fraction = fraction;
    const std::vector<Reply> replies = broadcast_(std::move(q));
    Limits result{stacked_rows(replies, 1), Vector::Zero(cols)};
    std::vector<double> known;
    for (Index j = 0; j < cols; ++j) {
      known.clear();
      for (const Reply& reply : replies) {
        if (const double cut = column_sums(reply, 1)(j, 0); cut > 0) known.push_back(cut);
      }
      if (!known.empty()) result.cols[j] = median(known);
    }
    return result;
  }

  Outliers outliers(const Approximant& fit, const Limits& limits) const override {
    std::vector<Outliers> parts;
    for (Reply& reply : broadcast_(query(Ask::kOutliers, fit, limits))) {
      parts.push_back(std::move(reply.outliers));
    }
    Outliers all = Outliers::stacked(std::move(parts));
    const auto is_column = [&](Index j) { return j >= 0 && j < cols; };
    require(std::ssize(all.starts) == rows + 1 && std::ranges::all_of(all.columns, is_column),
            "the shape of its array");
    return all;
  }

  std::vector<double> sample() override {
    const Matrix no_left(rows, 0), no_right(cols, 0);
    std::vector<double> sizes;
    for (const Reply& reply :
         broadcast_(query(Ask::kSample, {no_left, no_right}, Limits::uniform(rows, cols, 0)))) {
      sizes.insert(sizes.end(), reply.sample.begin(), reply.sample.end());
    }
    return sizes;
  }

  bool sharpen() override {
    if (!std::exchange(may_sharpen_, false)) return false;
    precision = kRounding<double>;
    return true;
  }

 private:
  Query query(Ask ask, const Approximant& fit, const Limits& limits) const {
    const bool sharp = precision < kRounding<float>;
    return {ask,       gain,   sharp,           row_gain,        col_gain, fit.left,
            fit.right, limits, Matrix(rows, 0), Matrix(cols, 0), 0};
  }

  Matrix stacked_rows(const std::vector<Reply>& replies, Index width) const {
    Matrix all(rows, width);
    Index filled = 0;
    for (const Reply& reply : replies) {
      const Matrix& part = reply.sums.rows;
      require(part.cols() == width && filled + part.rows() <= rows, "the rows of its array");
      all.middleRows(filled, part.rows()) = part;
      filled += part.rows();
    }
    require(filled == rows, "the rows of its array");
    return all;
  }

  const Matrix& column_sums(const Reply& reply, Index width) const {
    require(reply.sums.cols.rows() == cols && reply.sums.cols.cols() == width,
            "the columns of its array");
    return reply.sums.cols;
  }

  bool may_sharpen_;
  const Broadcast& broadcast_;
};

ResidualSource remote_source(std::array<Index, 2> shape, bool is_complex, bool is_single,
                             bool may_sharpen, Broadcast broadcast) {
  const auto build = [=] {
    return std::make_unique<RemoteResiduals>(shape, is_complex, is_single, may_sharpen, broadcast);
  };
  return {build, 0, py::none()};
}

ResidualSource observed_source(const Observations& data) {
  if (data.matrix && data.matrix->complex && data.matrix->column_major) {
    throw py::value_error("a complex matrix must be row-major");
  }
  const auto build = [matrix = data.matrix, observed = data.observed, entries = data.triplets] {
    if (!matrix) return sampled_residuals(entries);
    return dense_residuals(*matrix, observed ? &*observed : nullptr);
  };
  return {build, data.count(), data.owner};
}

ResidualSource zero_filled_source(Index cols, const Array<std::int64_t>& starts,
                                  const Array<std::int32_t>& columns, const py::array& values) {
  const SparseRows rows{starts.data(), columns.data(), values.data(), starts.size() - 1,
                        values.dtype().kind() == 'c'};
  const Storage storage = storage_of(values);
  return {[=] { return zero_filled_residuals(rows, storage, cols); }, double(rows.rows) * cols,
          py::make_tuple(starts, columns, values)};
}

// Pickling, by which queries and replies travel.

template <class T>
Array<T> copied(const std::vector<T>& values) {
  return Array<T>(values.size(), values.data());
}

template <class T>
std::vector<T> list_from(const py::handle& item) {
  const auto array = item.cast<Array<T>>();
  return {array.data(), array.data() + array.size()};
}

Matrix matrix_from(const py::handle& item) { return to_matrix(item.cast<Doubles>()); }
Vector vector_from(const py::handle& item) { return to_vector(item.cast<Doubles>()); }

py::tuple pack_query(const Query& q) {
  return py::make_tuple(int(q.ask), q.gain, q.sharp, to_array(q.row_gain), to_array(q.col_gain),
                        to_array(q.left), to_array(q.right), to_array(q.limits.rows),
                        to_array(q.limits.cols), int(q.limits.influence),
                        to_array(q.left_multipliers), to_array(q.right_multipliers), q.fraction);
}

Query unpack_query(const py::tuple& t) {
  return {
      Ask(t[0].cast<int>()), t[1].cast<double>(),
      t[2].cast<bool>(),     vector_from(t[3]),
      vector_from(t[4]),     matrix_from(t[5]),
      matrix_from(t[6]),     {vector_from(t[7]), vector_from(t[8]), Influence(t[9].cast<int>())},
      matrix_from(t[10]),    matrix_from(t[11]),
      t[12].cast<double>()};
}

py::tuple pack_reply(const Reply& r) {
  return py::make_tuple(copied(r.sample), to_array(r.sums.rows), to_array(r.sums.cols),
                        copied(r.outliers.starts), copied(r.outliers.columns),
                        copied(r.outliers.values));
}

Reply unpack_reply(const py::tuple& t) {
  return {list_from<double>(t[0]),
          {matrix_from(t[1]), matrix_from(t[2])},
          {list_from<std::int64_t>(t[3]), list_from<std::int32_t>(t[4]), list_from<double>(t[5])}};
}

}  // namespace

void bind_residuals(py::module_& module) {
  using namespace py::literals;
  py::class_<Query>(module, "ResidualQuery")
      .def("for_rows", &Query::for_rows, "start"_a, "stop"_a)
      .def(py::pickle(&pack_query, &unpack_query));
  py::class_<Reply>(module, "ResidualReply").def(py::pickle(&pack_reply, &unpack_reply));
  py::class_<ResidualSource>(module, "ResidualSource")
      .def_static("observed", observed_source, "observations"_a)
      .def_static("zero_filled", zero_filled_source, "cols"_a, "starts"_a, "columns"_a, "values"_a)
      .def_static("remote", remote_source, "shape"_a, "is_complex"_a, "is_single"_a,
                  "may_sharpen"_a, "broadcast"_a)
      .def("answer", answer, "query"_a, "settings"_a);
}

}  // namespace ff
