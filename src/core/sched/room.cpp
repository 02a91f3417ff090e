#include "core/sched/room.h"

#include <algorithm>
#include <queue>

#include "core/sched/headcount.h"
#include "core/sched/placer.h"

namespace stoker::sched {
namespace {

using Victims = std::vector<const Candidate*>;

struct Price {
  std::pair<std::optional<Cause>, double> worst{std::nullopt, -std::numeric_limits<double>::infinity()};
  double loss = 0;

  auto operator<=>(const Price&) const = default;
};

// Takes candidates out of the cluster and puts them back, and in the end puts back all.
class Trial {
 public:
  Trial(Books& books, const Entry& entry, Allowance allowance, const Candidates& candidates)
      : books_(books),
        entry_(entry),
        allowance_(std::move(allowance)),
        candidates_(candidates),
        excess_(candidates.excess) {}
  Trial(const Trial&) = delete;
  ~Trial() { undo_to(0); }

  const Allowance& allowance() const { return allowance_; }
  const Victims& victims() const { return victims_; }

  void take(const Candidate& victim) {
    books_.cluster.detach(*victim.run);
    count(victim, 1);
    victims_.push_back(&victim);
  }

  void spare(const Candidate& victim) {
    victims_.erase(std::ranges::find(victims_, &victim));
    count(victim, -1);
    books_.cluster.attach(*victim.run);
  }

  void undo_to(std::size_t size) {
    while (victims_.size() > size) {
      spare(*victims_.back());
    }
  }

  Price price(const Candidate& victim) const {
    const bool borrowed = victim.cause == Cause::Borrowed;
    const double over = borrowed ? static_cast<double>(excess_.at(victim.run->entry->work.tenant).value) : 0;
    return {{victim.cause, victim.severity - over}, victim.loss};
  }

  Price price(const Victims& victims) const {
    Price sum;
    for (const Candidate* victim : victims) {
      const Price each = price(*victim);
      sum = {std::max(sum.worst, each.worst), sum.loss + each.loss};
    }
    return sum;
  }

  void sort_dearest_first(Victims& victims) const {
    std::ranges::sort(victims, std::greater(), [&](const Candidate* victim) {
      return std::pair(price(*victim), ~victim->run->serial);
    });
  }

  // Whether each tenant would still be over its fair share when its last victim, the largest, is taken.
  bool may_take(const Victims& victims) const {
    if (!candidates_.only_excess) {
      return true;
    }
    std::map<TenantId, std::pair<MilliGpu, MilliGpu>> sum_and_largest;
    for (const Candidate* victim : victims) {
      if (victim->cause == Cause::Borrowed) {
        auto& [sum, largest] = sum_and_largest[victim->run->entry->work.tenant];
        sum += victim->run->gpus.total();
        largest = std::max(largest, victim->run->gpus.total());
      }
    }
    return std::ranges::all_of(sum_and_largest, [&](const auto& row) {
      return row.second.first - row.second.second < excess_.at(row.first);
    });
  }

 private:
  void count(const Candidate& victim, int sign) {
    const Run& run = *victim.run;
    if (run.state == RunState::Leaving) {
      return;
    }
    if (run.entry->work.tenant == entry_.work.tenant) {
      allowance_.refund(run, sign);
    } else if (const auto excess = excess_.find(run.entry->work.tenant); excess != excess_.end()) {
      excess->second -= run.gpus.total() * sign;
    }
  }

  Books& books_;
  const Entry& entry_;
  Allowance allowance_;
  const Candidates& candidates_;
  std::map<TenantId, MilliGpu> excess_;
  Victims victims_;
};

// Clears nodes of one domain, always by the cheapest step that seats one more worker, until the gang fits.
class Clearing {
 public:
  Clearing(const Books& books, Trial& trial, const Gang& gang,
           const std::map<NodeNumber, Victims>& candidates)
      : cluster_(books.cluster), trial_(trial), gang_(gang), candidates_(candidates), headcount_(gang) {}

  void add_node(NodeNumber node) { headcount_.add(seats_[node] = gang_.seats(cluster_.space(node))); }

  bool clear() {
    const std::size_t before = trial_.victims().size();
    for (const auto& [node, seats] : seats_) {
      offer(node);
    }
    while (!headcount_.is_enough() && !steps_.empty()) {
      const auto [price, node] = steps_.top();
      steps_.pop();
      // The steps taken since it was offered may have changed it.
      const Victims step = cheapest_step(node);
      if (!step.empty() && trial_.price(step) > price) {
        steps_.emplace(trial_.price(step), node);
      } else {
        take(step);
      }
    }
    if (!headcount_.is_enough()) {
      return false;
    }
    spare_the_needless(before);
    return true;
  }

 private:
  void offer(NodeNumber node) {
    if (const Victims step = cheapest_step(node); !step.empty()) {
      steps_.emplace(trial_.price(step), node);
    }
  }

  // Returns the nodes of this domain that the run is or was on.
  std::set<NodeNumber> recount(const Run& run) {
    std::set<NodeNumber> nodes;
    for (const Claim& claim : run.layout.claims) {
      if (const auto seats = seats_.find(claim.node);
          seats != seats_.end() && nodes.insert(claim.node).second) {
        headcount_.add(seats->second, -1);
        add_node(claim.node);
      }
    }
    return nodes;
  }

  void take(const Victims& step) {
    std::set<NodeNumber> changed;
    for (const Candidate* victim : step) {
      trial_.take(*victim);
      changed.merge(recount(*victim->run));
    }
    for (const NodeNumber node : changed) {
      offer(node);
    }
  }

  void spare_the_needless(std::size_t first) {
    Victims taken(trial_.victims().begin() + static_cast<std::ptrdiff_t>(first), trial_.victims().end());
    trial_.sort_dearest_first(taken);
    for (const Candidate* victim : taken) {
      trial_.spare(*victim);
      recount(*victim->run);
      if (!headcount_.is_enough()) {
        trial_.take(*victim);
        recount(*victim->run);
      }
    }
  }

  // Starting with them all gone, lets each stay, in this order, if the node still seats more than it does
  // now.
  Victims those_that_must_go(NodeNumber node, Occupancy used, const Victims& in_order) {
    const Site& site = cluster_.site(node);
    Victims must_go;
    for (const Candidate* candidate : in_order) {
      with_it_ = used;
      for (const Occupant& occupant : site.occupants) {
        if (occupant.run == candidate->run) {
          with_it_.add(*site.kind, occupant.claim());
        }
      }
      if (gang_.seats(cluster_.space(node, with_it_)).size() > seats_.at(node).size()) {
        std::swap(used, with_it_);
      } else {
        must_go.push_back(candidate);
      }
    }
    return must_go;
  }

  Victims cheapest_step(NodeNumber node) {
    const auto listed = candidates_.find(node);
    if (listed == candidates_.end()) {
      return {};
    }
    const Site& site = cluster_.site(node);
    Victims present;
    Occupancy without_them;
    without_them.clear(*site.kind);
    for (const Occupant& occupant : site.occupants) {
      const auto candidate = std::ranges::find(listed->second, occupant.run, &Candidate::run);
      if (candidate == listed->second.end()) {
        without_them.add(*site.kind, occupant.claim());
      } else if (std::ranges::count(present, *candidate) == 0) {
        present.push_back(*candidate);
      }
    }
    if (gang_.seats(cluster_.space(node, without_them)).size() <= seats_.at(node).size()) {
      return {};
    }
    // Sparing the dearest first ends in many small victims, and the cheapest first in one large. Either may
    // be less.
    trial_.sort_dearest_first(present);
    Victims small = those_that_must_go(node, without_them, present);
    if (small.size() == present.size()) {
      return trial_.may_take(small) ? small : Victims();
    }
    std::ranges::reverse(present);
    Victims large = those_that_must_go(node, without_them, present);
    if (trial_.may_take(large) && (!trial_.may_take(small) || trial_.price(large) < trial_.price(small))) {
      return large;
    }
    return trial_.may_take(small) ? small : Victims();
  }

  const Cluster& cluster_;
  Trial& trial_;
  const Gang& gang_;
  const std::map<NodeNumber, Victims>& candidates_;
  Headcount headcount_;
  std::map<NodeNumber, Seats> seats_;
  std::priority_queue<std::pair<Price, NodeNumber>, std::vector<std::pair<Price, NodeNumber>>, std::greater<>>
      steps_;
  Occupancy with_it_;
};

// Takes the tenant's own candidates until the allowance could cover the work.
bool shed(Trial& trial, const Entry& entry, const Candidates& candidates) {
  Victims own;
  for (const Candidate& candidate : candidates.list) {
    if (candidate.run->state != RunState::Leaving && candidate.run->entry->work.tenant == entry.work.tenant) {
      own.push_back(&candidate);
    }
  }
  trial.sort_dearest_first(own);
  for (; !own.empty() && trial.allowance().obstacle(entry) != nullptr; own.pop_back()) {
    trial.take(*own.back());
  }
  return trial.allowance().obstacle(entry) == nullptr;
}

// Leaves the trial with the best domain cleared.
bool clear_a_domain(Books& books, Trial& trial, const Entry& entry, const Candidates& candidates) {
  const Whereabouts& where = entry.work.where;
  const auto is_open = [&](const Site& site) { return site.schedulable && admits(site, where); };
  std::map<NodeNumber, Victims> by_node;
  for (const Candidate& candidate : candidates.list) {
    for (const Claim& claim : candidate.run->layout.claims) {
      if (is_open(books.cluster.site(claim.node)) && (!entry.home || entry.home->node == claim.node)) {
        by_node[claim.node].push_back(&candidate);
      }
    }
  }
  std::map<std::string_view, std::vector<NodeNumber>> domains;
  for (const auto& [node, here] : by_node) {
    domains[entry.work.workers == 1 ? "" : required_domain(books.cluster.site(node), where)].push_back(node);
  }
  const Gang gang(entry, trial.allowance());
  for (const NodeIndex::Group* group :
       entry.work.workers > 1 ? books.index.groups() : std::vector<const NodeIndex::Group*>()) {
    const bool has_seats = gang.seats(books.cluster.space(*group->begin())).size() > 0;
    for (auto node = group->begin(); has_seats && node != group->end(); ++node) {
      if (is_open(books.cluster.site(*node)) && !by_node.contains(*node)) {
        domains[required_domain(books.cluster.site(*node), where)].push_back(*node);
      }
    }
  }

  const std::size_t before = trial.victims().size();
  std::optional<Victims> best;
  for (const auto& [name, nodes] : domains) {
    Clearing clearing(books, trial, gang, by_node);
    for (const NodeNumber node : nodes) {
      clearing.add_node(node);
    }
    const bool cleared = clearing.clear();
    const Victims taken(trial.victims().begin() + static_cast<std::ptrdiff_t>(before), trial.victims().end());
    trial.undo_to(before);
    if (cleared && (!best || trial.price(taken) < trial.price(*best))) {
      best = taken;
    }
  }
  for (const Candidate* victim : best.value_or(Victims())) {
    trial.take(*victim);
  }
  return best.has_value();
}

}  // namespace

std::optional<Room> find_room(Books& books, const Entry& entry, const Allowance& allowance,
                              const Candidates& candidates) {
  Trial trial(books, entry, allowance, candidates);
  if (allowance.obstacle(entry) != nullptr && !shed(trial, entry, candidates)) {
    return std::nullopt;
  }
  Victims for_the_allowance = trial.victims();
  std::optional<Layout> layout = place(books, entry, trial.allowance());
  if (!layout && clear_a_domain(books, trial, entry, candidates)) {
    layout = place(books, entry, trial.allowance());
  }
  if (!layout) {
    return std::nullopt;
  }
  trial.sort_dearest_first(for_the_allowance);
  for (const Candidate* victim : for_the_allowance) {
    trial.spare(*victim);
    if (std::optional<Layout> beside_it = place(books, entry, trial.allowance())) {
      layout = std::move(beside_it);
    } else {
      trial.take(*victim);
    }
  }
  Room room{std::move(*layout)};
  for (const Candidate* victim : trial.victims()) {
    room.victims.push_back(*victim);
  }
  return room;
}

}  // namespace stoker::sched
