#include "problems/completion/graph.hpp"

#include <cmath>

namespace ff {
namespace {

// A group with a smaller share of the entries is no island: its error bars tell of it.
constexpr double kLeastIsland = 0.01;

// A walk is slow if some mode keeps more than this share of itself in a round, from the columns to
// the rows and back; and by this factor more than it would among entries at random places.
constexpr double kSlowMode = 0.58;
constexpr double kChanceMargin = 1.2;
constexpr double kSlowAnyway = 0.9;  // however few the entries
constexpr int kMixingRounds = 16;
// A random vector has a component of about 1 along any mode, and less than this once in twelve.
constexpr double kLeastComponent = 0.1;

// Lines are numbered rows first, then columns.
struct Graph {
  const Samples& samples;

  Index size() const { return samples.rows.count + samples.cols.count; }
  bool is_row(Index line) const { return line < samples.rows.count; }
  Index degree(Index line) const {
    return is_row(line) ? samples.rows.entries_of(line)
                        : samples.cols.entries_of(line - samples.rows.count);
  }

  template <class Body>
  void for_each_neighbour(Index line, const Body& body) const {
    const Lines& lines = is_row(line) ? samples.rows : samples.cols;
    const Index own = is_row(line) ? line : line - samples.rows.count;
    const Index shift = is_row(line) ? samples.rows.count : 0;
    for (Index e = lines.starts[own]; e < lines.starts[own + 1]; ++e) body(lines.others[e] + shift);
  }
};

}  // namespace

PatternCore::PatternCore(const Samples& samples, Index unknowns)
    : unknowns(unknowns),
      degrees(samples.rows.count + samples.cols.count),
      rows(samples.rows.count),
      cols(samples.cols.count),
      entries(samples.rows.entries()) {
  const Graph graph{samples};
  std::vector<Index> queue;
  for (Index line = 0; line < graph.size(); ++line) {
    degrees[line] = graph.degree(line);
    if (degrees[line] <= unknowns) queue.push_back(line);
  }
  for (size_t next = 0; next < queue.size(); ++next) {
    const Index peeled = queue[next];
    entries -= degrees[peeled];
    degrees[peeled] = 0;
    --(graph.is_row(peeled) ? rows : cols);
    graph.for_each_neighbour(peeled, [&](Index line) {
      if (degrees[line] > 0 && --degrees[line] == unknowns) queue.push_back(line);
    });
  }
}

Index count_islands(const Samples& samples, Index rank) {
  const Graph graph{samples};
  std::vector<char> seen(graph.size());
  Index islands = 0;
  Index unseen = 0;
  for (Index line = 0; line < graph.size(); ++line) {
    seen[line] = graph.degree(line) == 0;
    unseen += !seen[line];
  }
  for (Index root = 0; root < graph.size(); ++root) {
    if (seen[root]) continue;
    std::vector<Index> stack;
    Index lines = 0;
    Index entries = 0;
    const auto visit = [&](Index line) {
      if (seen[line]) return;
      seen[line] = true;
      --unseen;
      ++lines;
      if (graph.is_row(line)) entries += graph.degree(line);
      stack.push_back(line);
    };
    // Depth first, which reaches every line of a well-sampled matrix after reading few of them.
    visit(root);
    while (!stack.empty() && unseen > 0) {
      const Index from = stack.back();
      stack.pop_back();
      graph.for_each_neighbour(from, visit);
    }
    islands += entries >= rank * (lines - rank) && entries > kLeastIsland * samples.rows.entries();
  }
  return islands;
}

bool mixes_quickly(const Samples& samples, const PatternCore& core, Random random) {
  if (core.entries == 0) return false;
  const Graph graph{samples};
  const Vector degrees =
      Eigen::VectorX<Index>::Map(core.degrees.data(), graph.size()).cast<double>();
  const Vector is_in_core = degrees.cwiseMin(1);
  Vector level = random_vector(graph.size(), random).cwiseProduct(is_in_core);
  const auto average_over_neighbours = [&](const Lines& lines, Index first) {
    lines.in_parallel(2, 10, [&](Range range) {
      for (Index line = first + range.begin; line < first + range.end; ++line) {
        if (degrees[line] == 0) continue;
        double sum = 0;
        graph.for_each_neighbour(line, [&](Index other) { sum += level[other]; });
        level[line] = sum / degrees[line];
      }
    });
  };
  const Index cols = samples.cols.count;
  // The square of the second singular value of a random bipartite graph.
  const double chance = square(std::sqrt(core.rows) + std::sqrt(core.cols)) / core.entries;
  const double slow = std::clamp(kChanceMargin * chance, kSlowMode, kSlowAnyway);
  double kept = 0;
  for (int round = 1; round <= kMixingRounds; ++round) {
    level -= level.tail(cols).dot(degrees.tail(cols)) / core.entries * is_in_core;
    const double before = level.tail(cols).norm();
    average_over_neighbours(samples.rows, 0);
    average_over_neighbours(samples.cols, samples.rows.count);
    const double after = level.tail(cols).norm();
    if (after < kLeastComponent * std::pow(slow, round)) return true;
    kept = after / before;
  }
  return kept < slow;
}

}  // namespace ff
