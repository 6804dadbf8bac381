// Whether the observed entries determine the completion.
#include <cmath>
#include <numeric>

#include "problems/completion/completion.hpp"

namespace ff {
namespace {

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
    const Index own = is_row(line) ? line : line - samples.rows.count,
                shift = is_row(line) ? samples.rows.count : 0;
    for (Index e = lines.starts[own]; e < lines.starts[own + 1]; ++e) body(lines.others[e] + shift);
  }
};

// The groups of lines that entries link, and that hold enough of them to have a fit of their own.
Index count_islands(const Graph& graph, Index rank) {
  std::vector<char> seen(graph.size());
  std::vector<Index> queue, stack;
  Index islands = 0, unseen = graph.size();
  for (Index root = 0; root < graph.size(); ++root) {
    if (seen[root]) continue;
    // Depth first, which reaches every line of a well-sampled matrix after reading few of them.
    queue = stack = {root};
    seen[root] = true;
    --unseen;
    while (!stack.empty() && unseen > 0) {
      const Index from = stack.back();
      stack.pop_back();
      graph.for_each_neighbour(from, [&](Index line) {
        if (seen[line]) return;
        seen[line] = true;
        --unseen;
        queue.push_back(line);
        stack.push_back(line);
      });
    }
    Index entries = 0;
    for (const Index line : queue) entries += graph.is_row(line) ? graph.degree(line) : 0;
    islands += entries >= rank * (std::ssize(queue) - rank) &&
               entries > 0.01 * graph.samples.rows.entries();
  }
  return islands;
}

// The entries across the weakest division into two large groups, by the sign of a random vector
// that has been averaged over neighbours again and again.
std::optional<Index> weakest_link(const Graph& graph, Random random) {
  const Samples& samples = graph.samples;
  const Index rows = samples.rows.count;
  Vector level = random_vector(graph.size(), random), degrees(graph.size());
  for (Index line = 0; line < graph.size(); ++line) degrees[line] = graph.degree(line);
  for (int round = 0; round < 12; ++round) {
    level.array() -= level.tail(samples.cols.count).dot(degrees.tail(samples.cols.count)) /
                     samples.cols.entries();
    for (const Index shift : {Index(0), rows}) {
      (shift ? samples.cols : samples.rows).in_parallel(2, 10, [&](Range range) {
        for (Index line = range.begin + shift; line < range.end + shift; ++line) {
          double sum = 0;
          graph.for_each_neighbour(line, [&](Index other) { sum += level[other]; });
          level[line] = sum / std::max(1.0, degrees[line]);
        }
      });
    }
    // Two groups would have kept their difference, which starts with a norm near 1.
    if (level.tail(samples.cols.count).norm() < 3e-3) return std::nullopt;
  }
  Index across = 0, volume = 0;
  for (Index row = 0; row < rows; ++row) {
    volume += level[row] > 0 ? graph.degree(row) : 0;
    graph.for_each_neighbour(
        row, [&](Index other) { across += (level[row] > 0) != (level[other] > 0); });
  }
  if (std::min(volume, samples.rows.entries() - volume) < 0.05 * samples.rows.entries())
    return std::nullopt;
  return across;
}

// A line with no more entries than unknowns can be fitted whatever the rest, so it checks nothing.
// What is left once those are peeled off, again and again.
struct Core {
  std::vector<bool> peeled;
  Index lines = 0, entries = 0;
};

Core find_core(const Graph& graph, Index unknowns) {
  Core core{std::vector<bool>(graph.size()), graph.size(), graph.samples.rows.entries()};
  std::vector<Index> degrees(graph.size()), queue;
  for (Index line = 0; line < graph.size(); ++line) {
    if ((degrees[line] = graph.degree(line)) <= unknowns) queue.push_back(line);
  }
  for (size_t next = 0; next < queue.size(); ++next) {
    core.peeled[queue[next]] = true;
    core.entries -= degrees[queue[next]];
    --core.lines;
    graph.for_each_neighbour(queue[next], [&](Index line) {
      if (!core.peeled[line] && --degrees[line] == unknowns) queue.push_back(line);
    });
  }
  return core;
}

// Moves an exact fit at random, and sees how much of that is left once the data fit again. Lines
// with too few entries are left out: their error bars already tell.
bool returns_after_a_kick(Completion& job, Index unknowns) {
  Variational model = *job.model;
  const auto determined = [&](const Variational& m) {
    Factors whole = absorb_offsets(m.estimate());
    const auto blank = [&](Vector& factor, const Lines& lines) {
      auto numbers = as_matrix<double>(factor.data(), lines.count * whole.parts(), whole.rank);
      for (Index line = 0; line < lines.count; ++line) {
        if (lines.entries_of(line) < unknowns)
          numbers.middleRows(line * whole.parts(), whole.parts()).setZero();
      }
    };
    blank(whole.left, job.samples.rows);
    blank(whole.right, job.samples.cols);
    return whole;
  };
  const Factors home = determined(model);
  const Vector sizes = (model.cols.scatter.diagonal() + model.cols.mean.cwiseAbs2()).cwiseSqrt();
  // A kick that swamps the weakest component would lose it.
  const Vector values = model.estimate().balance(0);
  const double share = values.size() ? std::clamp(values.minCoeff() / values[0], 1e-5, 0.01) : 0.01;
  for (auto theta : model.cols.means.colwise())
    theta += share * sizes.cwiseProduct(random_vector(theta.size(), job.random));
  const double area = std::sqrt(double(home.rows) * home.cols),
               kick = distance(determined(model), home) / area;
  const double near =
      std::max(0.01 * kick / std::sqrt(double(model.cols.means.size())),
               std::min(0.01 * kick, 10 * std::sqrt(model.squared_error / job.samples.size())));
  for (Index sweep = 1; sweep <= 1000 + 5 * job.monitor.iterations(); ++sweep) {
    job.monitor.count_passes(model.sweep(Spread::kNone));
    if (sweep % 8) continue;
    const double gap = distance(determined(model), home) / area;
    if (gap < near) return true;
    if (std::sqrt(model.squared_error / job.samples.size()) < 1e-5 * gap) return false;
  }
  return false;
}

}  // namespace

std::optional<std::string> find_ambiguity(Completion& job) {
  const Variational& model = *job.model;
  const Samples& samples = job.samples;
  const Graph graph{samples};
  const Index rank = model.layout.rank, unknowns = rank + model.layout.has_offset;
  const double residual = job.relative(model.squared_error);
  const bool exact = job.is_nearly_exact();  // Then it has to be the only such fit.
  const bool complete =
      samples.rows.entries() >= double(samples.rows.count) * samples.cols.count &&
      find_core(graph, std::min(samples.rows.count, samples.cols.count) - 1).lines == graph.size();

  if (job.request.noise == 0.0 && !exact) {
    return format(
        "noise_std=0 declares the data exact, but rank %td leaves a misfit of %.3g (tol=%.3g); "
        "observe more entries, raise the rank, or leave noise_std unset",
        job.request.rank.value_or(rank), residual, job.request.controls.tol);
  }
  if (const double declared = job.request.noise.value_or(0),
      found = std::sqrt(model.likely_noise() * model.layout.parts) * job.units.common;
      declared > 0 && found > 2 * declared) {
    return format(
        "the misfit suggests noise of %.3g, over twice noise_std=%.3g; raise the rank, or leave "
        "noise_std unset",
        found, declared);
  }
  // In a handful of entries, the evidence takes any structure for noise.
  if (const Index wanted = job.request.rank.value_or(rank + 1), entries = samples.rows.entries();
      !exact && !complete && !job.request.noise && entries < 40 &&
      entries < 1.5 * freedom(samples.rows.count, samples.cols.count, wanted, false, false)) {
    return format(
        "%td entries are too few to tell noise from a matrix of rank %td; observe more, or give "
        "the rank and method=\"als\" for a fit that assumes no noise",
        entries, wanted);
  }
  if (complete || unknowns == 0) return std::nullopt;
  if (const Index islands = count_islands(graph, std::max<Index>(rank, 1));
      islands > 1 && rank > 0) {
    return format(
        "the entries fall into %td groups that share no row or column, so those between the groups "
        "are unknown; observe some that link them",
        islands);
  }
  // Each group's factors can be mixed by any matrix, which takes rank^2 entries to pin down.
  if (const auto link = exact || rank == 0 ? std::nullopt : weakest_link(graph, job.random.fork());
      link && *link < 2 * rank * rank) {
    return format(
        "only %td entries link two groups of rows and columns, where rank %td takes over %td, so "
        "those between the groups are unknown; observe more of them",
        *link, rank, 2 * rank * rank);
  }
  const bool regularised = job.request.method.automatic();
  if (!exact && regularised) {
    if (job.request.rank && job.annealed_error < 0.1 * model.squared_error) {
      return format(
          "another matrix of rank %td fits far more closely than this misfit of %.3g, and the "
          "entries are too few to tell whether it is fitting noise; observe more of them",
          *job.request.rank, residual);
    }
    // Regions that disagree on a sign each fit well, and the weights excuse the lines between.
    if (job.coverage.has_short_lines() && !job.coverage.shows_covariance(rank) &&
        model.exact_squared_error() > 3 * model.noise * samples.size()) {
      return format(
          "most entries fit rank %td closely and a few do not, which with so few in each row and "
          "column may be a wrong local minimum rather than noise; observe more entries",
          rank);
    }
    const double used = model.variance / model.noise / samples.size();
    if (used < 0.62) return std::nullopt;
    return format(
        "a fit of rank %td uses up %.0f%% of the entries, over 62%%, so its misfit of %.3g may be "
        "a wrong local minimum rather than noise; observe more entries, or lower the rank",
        rank, 100 * std::min(used, 1.0), residual);
  }

  const Core core = find_core(graph, unknowns);
  const double needed = double(unknowns) * (core.lines - unknowns);
  if (core.entries <= needed || core.lines == 0) {
    return format(
        "%td entries are too few to check a fit of rank %td, which has %.0f degrees of freedom; "
        "observe at least 1.5 times that, or lower the rank",
        samples.rows.entries(), rank,
        freedom(samples.rows.count, samples.cols.count, rank, false, false));
  }
  if (!exact) {
    const double bound = 0.4 * square(1 - needed / core.entries);
    if (residual < bound && (core.entries > 3 * needed || job.request.noise)) return std::nullopt;
    return format(
        "a misfit of %.3g with %.2g entries a degree of freedom may be a wrong local minimum or "
        "overfitted noise (it should be under %.3g, with over 3); use method=\"auto\"",
        residual, core.entries / needed, bound);
  }
  for (Index line = 0; job.request.noise == 0.0 && line < graph.size(); ++line) {
    if (graph.degree(line) >= rank + (graph.is_row(line) ? model.rows : model.cols).uses_offset)
      continue;
    return format(
        "%s %td has %td entries, too few for rank %td, so it is not determined; observe more of "
        "it, or leave noise_std unset and read the error bars",
        graph.is_row(line) ? "row" : "column",
        graph.is_row(line) ? line : line - samples.rows.count, graph.degree(line), rank);
  }
  // Parts that are linked too weakly to be determined also take long to fit.
  const bool quick = job.monitor.iterations() <= 40 && core.entries > 2 * needed &&
                     job.request.start != Start::kGiven;
  if (quick || job.coverage.complete_records() > 2 * unknowns)
    return std::nullopt;  // Those fix the span.
  if (returns_after_a_kick(job, unknowns)) return std::nullopt;
  return format(
      "other matrices of rank %td fit the entries as well (misfit %.3g): some rows and columns are "
      "linked to the rest by too few; observe more",
      rank, residual);
}

}  // namespace ff
