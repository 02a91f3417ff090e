#include <algorithm>

#include "core/sched/affinity.h"
#include "core/sched/gpu_set.h"
#include "core/sched/headcount.h"
#include "core/sched/placer.h"

namespace stoker::sched {
namespace {

// A node with room for some of the gang.
struct Opening {
  NodeNumber node = 0;
  Seats seats;
  Cost cost;  // of one worker there
  Score score;
};

using Domain = std::vector<Opening>;

// Seats a gang in one domain, on as few nodes as it can.
class Seating {
 public:
  Seating(const Books& books, const Entry& entry, const Gang& gang, Allowance allowance, Domain domain)
      : books_(books),
        entry_(entry),
        gang_(gang),
        allowance_(std::move(allowance)),
        domain_(std::move(domain)) {}

  std::optional<Layout> fill() && {
    if (gang_.leader && !seat_leader()) {
      return std::nullopt;
    }
    std::ranges::sort(domain_, {}, [](const Opening& opening) {
      return std::tuple(-opening.seats.followers, opening.score, opening.node);
    });
    for (auto next = domain_.begin(); next != domain_.end() && left() > 0; ++next) {
      // Of the nodes that take all the rest, the cheapest; that spares the emptiest.
      const auto too_small = std::find_if(
          next, domain_.end(), [&](const Opening& opening) { return opening.seats.followers < left(); });
      if (too_small != next) {
        std::iter_swap(next, std::ranges::min_element(next, too_small, {}, [](const Opening& opening) {
                         return std::pair(opening.score, opening.node);
                       }));
      }
      seat_followers(*next);
    }
    return left() == 0 ? std::optional(std::move(layout_)) : std::nullopt;
  }

 private:
  int left() const { return entry_.work.workers - static_cast<int>(layout_.claims.size()); }

  Occupancy used_on(NodeNumber node) const {
    const Site& site = books_.cluster.site(node);
    Occupancy used = site.used;
    if (gang_.leader && !layout_.claims.empty() && layout_.claims.front().node == node) {
      used.add(*site.kind, layout_.claims.front());
    }
    return used;
  }

  int slots_after(const Space& space, const Seeker& seeker, const Claim& claim) const {
    Occupancy used = space.used;
    used.add(space.kind, claim);
    return Space{space.hardware, space.kind, used}.slots(seeker, gang_.followers);
  }

  void take(const Opening& opening, Claim claim) {
    claim.node = opening.node;
    allowance_.spend(books_.cluster.tally(claim));
    if (layout_.claims.empty()) {
      layout_.cost = opening.cost;
    }
    layout_.claims.push_back(std::move(claim));
  }

  // Where it leaves room for all the others, and has the most of them beside it.
  bool seat_leader() {
    std::int64_t spare = -gang_.followers;
    for (const Opening& opening : domain_) {
      spare += opening.seats.followers;
    }
    const auto chosen = std::ranges::min_element(domain_, {}, [&](const Opening& opening) {
      const Seats& seats = opening.seats;
      const bool unfit = !seats.beside_leader || seats.followers - *seats.beside_leader > spare;
      return std::tuple(unfit, -seats.beside_leader.value_or(0), opening.score, opening.node);
    });
    const Space space = books_.cluster.space(chosen->node);
    for (const Claim& claim : gang_.leader_claims(space)) {
      if (slots_after(space, gang_.follower, claim) == chosen->seats.beside_leader) {
        chosen->seats.followers = *chosen->seats.beside_leader;
        take(*chosen, claim);
        return true;
      }
    }
    return false;
  }

  void seat_followers(const Opening& opening) {
    Occupancy used = used_on(opening.node);
    const Space space = books_.cluster.space(opening.node, used);
    while (left() > 0) {
      Seeker seeker = allowance_.seeker(*entry_.shape, entry_.work.tenant);
      seeker.barred.insert(seeker.barred.end(), gang_.follower.barred.begin(), gang_.follower.barred.end());
      const int here = space.slots(seeker, left());
      if (here == 0) {
        return;
      }
      Claim claim = books_.costs.best_offer(space, seeker).value().claim;
      if (slots_after(space, seeker, claim) < here - 1) {
        claim.gpus = roomiest(space, seeker, open_portions(space, seeker), entry_.shape->gpus);
      }
      used.add(space.kind, claim);
      take(opening, std::move(claim));
    }
  }

  const Books& books_;
  const Entry& entry_;
  const Gang& gang_;
  Allowance allowance_;
  Domain domain_;
  Layout layout_;
};

// The gang on one choice of GPU kinds, and the nodes that have room for that.
struct Option {
  Gang gang;
  bool mixed = false;
  Domain openings;
};

// A set of nodes that holds the whole gang.
struct Home {
  const Option* option = nullptr;
  std::string name;
  Domain openings;
  std::tuple<bool, std::int64_t, MilliGpu, Score, NodeNumber> order;
};

// What a gang's nodes have in common: being one node, a label's value, or nothing.
struct Level {
  bool one_node = false;
  std::optional<std::string> label;
};

class GangPlacer {
 public:
  GangPlacer(Books& books, const Entry& entry, const Allowance& allowance)
      : books_(books),
        entry_(entry),
        where_(entry.work.where),
        allowance_(allowance),
        affinity_(books, entry.work) {}

  std::optional<Layout> place() {
    const std::vector<Option> options = find_options();
    if (options.empty()) {
      return std::nullopt;
    }
    for (const Level& level : levels()) {
      std::vector<Home> homes;
      for (const Option& option : options) {
        add_homes(option, level, homes);
      }
      std::ranges::sort(homes, {}, &Home::order);
      for (Home& home : homes) {
        if (auto layout =
                Seating(books_, entry_, home.option->gang, allowance_, std::move(home.openings)).fill()) {
          layout->domain = std::move(home.name);
          return layout;
        }
      }
    }
    return std::nullopt;
  }

 private:
  // Empty unless the whole cluster has room.
  Domain openings_for(const Gang& gang) {
    Domain openings;
    Headcount headcount(gang);
    for (const NodeIndex::Group* group : books_.index.groups()) {
      const Space space = books_.cluster.space(*group->begin());
      const Seats seats = gang.seats(space);
      if (seats.size() == 0) {
        continue;
      }
      const Cost cost =
          books_.costs.best_offer(space, seats.followers > 0 ? gang.follower : *gang.leader).value().cost;
      for (const NodeNumber node : *group) {
        if (admits(books_.cluster.site(node), where_)) {
          Opening& opening = openings.emplace_back(node, seats, cost);
          affinity_.add_to(opening.cost, node);
          opening.score = score_of(space, opening.cost);
          headcount.add(seats);
        }
      }
    }
    return headcount.is_enough() ? openings : Domain();
  }

  // Workers keep pace with the slowest, so each model is tried alone too.
  std::vector<Option> find_options() {
    const Gang any(entry_, allowance_);
    std::vector<Option> options;
    if (Domain openings = openings_for(any); !openings.empty()) {
      options.push_back({any, true, std::move(openings)});
    }
    const auto& portions = entry_.shape->portions;
    const bool has_choice =
        !options.empty() && std::ranges::count(portions, false, &std::vector<Portion>::empty) > 1;
    for (GpuKind kind = 0; has_choice && kind < portions.size(); ++kind) {
      Gang gang = any;
      gang.keep_to(kind);
      if (Domain openings = openings_for(gang); !openings.empty()) {
        options.push_back({std::move(gang), false, std::move(openings)});
      }
    }
    return options;
  }

  // The tightest first. A label that it prefers or requires takes its place among the operator's, or else
  // leads.
  std::vector<Level> levels() const {
    std::vector<std::string> labels = books_.settings.topology_labels;
    if (where_.topology.prefer && std::ranges::count(labels, *where_.topology.prefer) == 0) {
      labels.insert(labels.begin(), *where_.topology.prefer);
    }
    std::vector<Level> levels{{.one_node = true}};
    for (std::string& label : labels) {
      levels.push_back({.label = std::move(label)});
    }
    levels.push_back({.label = where_.topology.require});
    return levels;
  }

  void add_homes(const Option& option, const Level& level, std::vector<Home>& homes) const {
    std::map<std::pair<std::string_view, std::string_view>, Domain> domains;
    for (const Opening& opening : option.openings) {
      const Site& site = books_.cluster.site(opening.node);
      const std::string* value = level.label ? site.label(*level.label) : nullptr;
      if (level.one_node && opening.seats.followers == option.gang.followers) {
        domains[{"", site.node.name}].push_back(opening);
      } else if (!level.one_node && (value != nullptr || !level.label)) {
        domains[{required_domain(site, where_), value == nullptr ? std::string_view() : *value}].push_back(
            opening);
      }
    }
    for (auto& [key, openings] : domains) {
      Headcount headcount(option.gang);
      MilliGpu free;
      for (const Opening& opening : openings) {
        headcount.add(opening.seats);
        free += books_.cluster.site(opening.node).used.free_gpus();
      }
      if (!headcount.is_enough()) {
        continue;
      }
      // Where nothing else differs, the domain with the least to spare wins, which keeps larger ones whole.
      const Opening best = *std::ranges::min_element(
          openings, {}, [](const Opening& opening) { return std::pair(opening.score, opening.node); });
      const std::int64_t wishes = std::llround(best.cost.total() - best.cost.packing);
      const bool spreads = books_.cluster.site(best.node).kind->strategy == PoolStrategy::Spread;
      const std::string name =
          level.one_node || level.label ? fmt::format("{} {}", level.label.value_or("node"), key.second) : "";
      homes.push_back({&option,
                       name,
                       std::move(openings),
                       {option.mixed, wishes, free * (spreads ? -1 : 1), best.score, best.node}});
    }
  }

  Books& books_;
  const Entry& entry_;
  const Whereabouts& where_;
  const Allowance& allowance_;
  Affinity affinity_;
};

}  // namespace

std::optional<Layout> place_gang(Books& books, const Entry& entry, const Allowance& allowance) {
  return GangPlacer(books, entry, allowance).place();
}

}  // namespace stoker::sched
