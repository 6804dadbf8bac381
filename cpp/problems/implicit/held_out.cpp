#include "problems/implicit/held_out.hpp"

#include <cmath>
#include <numeric>

namespace ff {
namespace {

// So few clicks are hidden that the best settings are about those for all of them, and the last fit
// starts close to its end. That many users tell rankings apart that differ by a per cent.
constexpr double kHeldOutShare = 0.2;
constexpr Index kMostOfAUser = 100, kMostUsers = 3000;

// Scoring a user takes a product with every item. With a very large catalogue fewer users are
// scored, so that a score costs no more than a few sweeps.
constexpr Index kFewestUsers = 500, kCellsForAClick = 40;

constexpr double kFirstPlaces = 10;  // what a page of recommendations shows
constexpr double kStandardErrors = 3;

// Of a click with that many items before it.
double gain_at(double place) { return 1 / (1 + square(place / kFirstPlaces)); }

// The sum of the gains of the first places, by the trapezoidal rule.
double gain_of_first(double places) {
  const double last = places - 1;
  return kFirstPlaces * std::atan(last / kFirstPlaces) + (1 + gain_at(last)) / 2;
}

}  // namespace

HeldOutClicks::HeldOutClicks(const Clicks& clicks, Random& random) {
  const Lines &users = clicks.users.lines, &items = clicks.items.lines;
  const Index wanted =
      std::clamp(kCellsForAClick * clicks.size() / items.count, kFewestUsers, kMostUsers);
  std::vector<Index> order(users.count);
  std::iota(order.begin(), order.end(), 0);
  random.shuffle(order);

  std::vector<std::int32_t> place_of_user(users.count, -1);
  for (Index k = 0; k < users.count && std::ssize(users_) < wanted; ++k) {
    const Index user = order[k], own = users.entries_of(user);
    if (own < 2) continue;  // Nothing would be left to predict from.
    std::vector<Index> entries(own);
    std::iota(entries.begin(), entries.end(), users.starts[user]);
    random.shuffle(entries);
    entries.resize(std::clamp<Index>(std::lround(kHeldOutShare * own), 1, kMostOfAUser));
    place_of_user[user] = users_.size();
    users_.push_back({user, {}});
    for (const Index e : entries) {
      users_.back().items.push_back(users.others[e]);
      by_user_.push_back(e);
    }
  }

  for (Index item = 0; item < items.count; ++item) {
    for (Index e = items.starts[item]; e < items.starts[item + 1]; ++e) {
      const Index place = place_of_user[items.others[e]];
      if (place >= 0 && std::ranges::count(users_[place].items, item)) by_item_.push_back(e);
    }
  }
}

void HeldOutClicks::hide(Clicks& clicks) const {
  for (const Index e : by_user_) clicks.users.strengths()[e] = 0;
  for (const Index e : by_item_) clicks.items.strengths()[e] = 0;
}

RankingScore HeldOutClicks::score(const WeightedAls& model, const Clicks& clicks) const {
  if (users_.empty()) return {};
  const Lines& lines = clicks.users.lines;
  const Index items = model.items().count, rank = model.rank(), count = users_.size();

  // The items in strips, each transposed, so that a product gives a user's scores side by side.
  constexpr Index kStrip = 128, kBatch = 24;
  const Index strips = ceil_div(items, kStrip);
  Eigen::MatrixXf columns = Eigen::MatrixXf::Zero(kStrip, strips * rank);
  parallel_ranges(strips, 16, [&](Range range) {
    for (Index strip = range.begin; strip < range.end; ++strip) {
      const Index size = std::min(kStrip, items - strip * kStrip);
      columns.block(0, strip * rank, size, rank) =
          model.items().matrix().block(0, strip * kStrip, rank, size).transpose();
    }
  });

  Vector gains(count), recalls(count), chances(count);
  parallel_ranges(count, kBatch, [&](Range range) {
    Eigen::MatrixXf queries(rank, kBatch), scores(strips * kStrip, kBatch);
    for (Index first = range.begin; first < range.end; first += kBatch) {
      const Index batch = std::min(kBatch, range.end - first);
      for (Index k = 0; k < batch; ++k) {
        queries.col(k) = model.users().matrix().col(users_[first + k].index).head(rank);
      }
      for (Index strip = 0; strip < strips; ++strip) {
        kernels().padded_product({batch, rank, kStrip, queries.data(), rank, 1,
                                  columns.data() + strip * rank * kStrip, kStrip,
                                  &scores(strip * kStrip, 0), scores.rows()});
      }
      for (Index k = 0; k < batch; ++k) {
        const User& user = users_[first + k];
        const Eigen::VectorXf levels = scores(user.items, k);
        for (Index e = lines.starts[user.index]; e < lines.starts[user.index + 1]; ++e) {
          if (clicks.users.strengths()[e] > 0) scores(lines.others[e], k) = -INFINITY;
        }
        const Eigen::ArrayXd places = levels.unaryExpr([&](float level) {
          return kernels().count_at_least(&scores(0, k), items, level) - 1.0;
        });
        const double hidden = places.size();
        const double candidates = items - lines.entries_of(user.index) + hidden;
        const double best = gain_of_first(hidden);
        gains[first + k] = places.unaryExpr(&gain_at).sum() / best;
        chances[first + k] = hidden / candidates * gain_of_first(candidates) / best;
        recalls[first + k] = (places < kFirstPlaces).cast<double>().mean();
      }
      checkpoint();
    }
  });

  const Lead lead(gains, chances);
  return {gains, lead.mean - kStandardErrors * lead.standard_error, recalls.mean()};
}

}  // namespace ff
