#include "core/sched/placer.h"

#include "core/sched/affinity.h"

namespace stoker::sched {
namespace {

// Keeps the cheapest of the nodes that it is shown.
class Contest {
 public:
  Contest(const Books& books, const Work& work, const Seeker& seeker)
      : books_(books), work_(work), seeker_(seeker), affinity_(books, work) {}

  const Affinity& affinity() const { return affinity_; }

  void enter_alike(const auto& nodes) {
    std::optional<Offer> offer = books_.costs.best_offer(books_.cluster.space(*nodes.begin()), seeker_);
    for (auto node = nodes.begin(); offer && node != nodes.end(); ++node) {
      const Site& site = books_.cluster.site(*node);
      if (!site.schedulable || !admits(site, work_.where)) {
        continue;
      }
      affinity_.add_to(offer->cost, *node);
      offer->claim.node = *node;
      const std::pair order(score_of(books_.cluster.space(*node), offer->cost), *node);
      if (!best_ || order < best_order_) {
        best_ = offer;
        best_order_ = order;
      }
    }
  }

  std::optional<Layout> winner() && {
    if (!best_) {
      return std::nullopt;
    }
    Layout layout{.cost = best_->cost};
    layout.claims.push_back(std::move(best_->claim));
    return layout;
  }

 private:
  const Books& books_;
  const Work& work_;
  const Seeker& seeker_;
  Affinity affinity_;
  std::optional<Offer> best_;
  std::pair<Score, NodeNumber> best_order_;
};

std::optional<Layout> place_one(Books& books, const Entry& entry, const Allowance& allowance) {
  const Whereabouts& where = entry.work.where;
  Seeker seeker = allowance.seeker(entry.shape_of(0), entry.work.tenant);
  if (entry.home) {
    seeker.positions = entry.home->gpus;
    Contest contest(books, entry.work, seeker);
    contest.enter_alike(std::array{entry.home->node});
    return std::move(contest).winner();
  }
  const std::optional<NodeNumber> cheapest = books.index.cheapest(seeker, where);
  if (!cheapest) {
    return std::nullopt;
  }
  Contest contest(books, entry.work, seeker);
  const std::optional<std::vector<NodeNumber>> favourites = contest.affinity().favourites();
  if (favourites && admits(books.cluster.site(*cheapest), where)) {
    contest.enter_alike(std::array{*cheapest});
    for (const NodeNumber node : *favourites) {
      contest.enter_alike(std::array{node});
    }
  } else {
    for (const NodeIndex::Group* group : books.index.groups()) {
      contest.enter_alike(*group);
    }
  }
  return std::move(contest).winner();
}

}  // namespace

std::optional<Layout> place(Books& books, const Entry& entry, const Allowance& allowance) {
  if (allowance.obstacle(entry) != nullptr) {
    return std::nullopt;
  }
  return entry.work.workers == 1 ? place_one(books, entry, allowance) : place_gang(books, entry, allowance);
}

}  // namespace stoker::sched
