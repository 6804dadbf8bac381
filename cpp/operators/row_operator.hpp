// What dense and sparse matrices share: rows that can be taken in any order, a block at a time.
#pragma once

#include "kernels/table.hpp"
#include "operators/operator.hpp"

namespace ff {

class RowOperator : public Operator {
 public:
  // A step on B balanced rows scales the squared error by 1 / (1 + B / unknowns) at the step
  // 1 / (1 + B / unknowns). A little more than that also shakes the iterate out of local minima.
  std::optional<Subsets> subsets(Index unknowns, double free_share) const override {
    const Index team = team_size(), wanted = ceil_div(unknowns, 4 * group_rows());
    const Index count = wanted >= team ? round_up(wanted, team) : wanted;
    const double share = double(count * group_rows()) / unknowns;
    return Subsets{group_rows(), count,
                   (complex ? 1.25 : 1.15) / (cols * free_share * (1 + share))};
  }

  bool has_rows() const override { return true; }

 protected:
  static constexpr Index kGrain = 1 << 16;  // multiplications worth a task
  Index row_cost_ = 1;                      // multiplications in a row, for each vector

  Index group_rows() const { return cols < 32 ? 8 : cols < 64 ? 16 : 32; }

  Index tasks_for(const Sweep& sweep, Index vectors) const {
    if (sweep.groups.empty()) {
      // The last task to finish holds everyone up, so a long sweep is cut finer.
      const Index per_thread = std::clamp<Index>(rows / 512 / team_size(), 2, 32);
      return std::min(task_count(rows * row_cost_ * vectors, kGrain, per_thread),
                      ceil_div(rows, 8));
    }
    const Index count = std::ssize(sweep.groups);
    return std::min(task_count(count * group_rows() * row_cost_ * vectors, kGrain, 1), count);
  }

  // Calls body(block, next) for the blocks of one task, where `next` is the row to be read after.
  template <class Body>
  void for_each_block(const Sweep& sweep, Index task, Index tasks, Index block_rows,
                      const Body& body) const {
    Index unchecked = 0;
    const auto cover = [&](Range range, Index after) {
      for (Index first = range.begin; first < range.end; first += block_rows) {
        const Index end = std::min(first + block_rows, range.end);
        body(Range{first, end}, end < range.end ? end : after);
        if (++unchecked % 16 == 0) checkpoint();
      }
    };
    if (sweep.groups.empty()) {
      const Range octets = part_of(ceil_div(rows, 8), task, tasks);
      return cover({8 * octets.begin, std::min(8 * octets.end, rows)}, 8 * octets.begin);
    }
    const Range own = part_of(std::ssize(sweep.groups), task, tasks);
    for (Index g = own.begin; g < own.end; ++g) {
      const Index first = sweep.groups[g] * group_rows();
      cover({first, std::min(first + group_rows(), rows)},
            sweep.groups[std::min(g + 1, own.end - 1)] * group_rows());
    }
  }

  // Totals each column's sums over the tasks, in order.
  static void collect(const Sweep& sweep, const std::vector<Sums>& by_task, size_t stride) {
    for (size_t c = 0; c < sweep.columns.size(); ++c) {
      sweep.columns[c].sums = {};
      for (size_t i = c; i < by_task.size(); i += stride) sweep.columns[c].sums += by_task[i];
    }
  }
};

// Sets `gain` and `row_energy` from the sizes of all rows. Throws if an entry is not finite.
void adopt_row_sizes(Operator& op, const Buffer<RowSize>& sizes);

}  // namespace ff
