#include "core/sched/explain.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/unit_text.h"
#include "core/sched/eviction.h"
#include "core/sched/headcount.h"
#include "core/sched/reservation.h"
#include "core/sched/wording.h"

namespace stoker::sched {
namespace {

constexpr std::size_t kMostHolders = 10;

Result<> check_worker(const Cluster& cluster, const Work& work, const Shape& shape) {
  const auto could_hold = [&](const Site& site) {
    const Occupancy empty = Occupancy::of_sound(*site.kind);
    return admits(site, work.where) && Space{cluster.hardware(), *site.kind, empty}.slots({&shape}, 1) == 1;
  };
  if (cluster.sites().empty() || std::ranges::any_of(cluster.sites(), could_hold)) {
    return {};
  }
  NodeVerdicts verdicts;
  for (const Site& site : cluster.sites()) {
    verdicts.add(site, why_never(cluster, site, shape, work.where));
  }
  std::string_view next_step = shape.request.gpu.mig ? "Change `gpu` to a slice that a node has"
                                                     : "Change `gpu`, `cpu` or `memory` to fit";
  if (std::ranges::none_of(cluster.sites(), [&](const Site& site) { return admits(site, work.where); })) {
    next_step = "Change `pool`, `node_labels`, `topology` or `rdma`, or have such a node join";
  } else if (std::ranges::any_of(verdicts.lines(),
                                 [](const std::string& line) { return line.contains("MIG is"); })) {
    next_step = "Change `gpu`, or ask an administrator to change the mode";
  } else if (shape.gpus > 0 && cluster.hardware().gpu_kinds().empty()) {
    next_step =
        "Remove `gpu`, or run `stoker doctor` to see why no GPU was found, or try it with "
        "`stoker up --simulate-gpus 2xA100-80GB`";
  }
  return fail(ErrorCode::Unsatisfiable, "no node can ever run work that needs {}: {}. {}",
              describe_need({.request = shape.request, .where = work.where}),
              fmt::join(verdicts.lines(), "; "), next_step);
}

std::string describe_obstacle(const Account& account, const Allowance::Room& room) {
  const Bound& bound = *room.bound;
  const std::string_view noun = room.from_level ? "quota" : "limit";
  const std::string model = bound.model.empty() ? "" : bound.model + " ";
  const std::string standing =
      room.left == bound.gpus ? "is" : fmt::format("leaves {} of", to_text(std::max(room.left, MilliGpu{})));
  return fmt::format(
      "{}its tenant's {}{} {} {}. An administrator can raise that with `stoker tenant set {} --{} {}N`",
      room.from_level ? "work that is not preemptible (as min_replicas are not) must fit the quota, and "
                      : "",
      model, noun, standing, gpus_text(bound.gpus), account.tenant().name, noun,
      bound.model.empty() ? "" : bound.model + "=");
}

std::string describe_vacancy(const Entry& entry, const Vacancy& now) {
  const std::optional<std::string>& label = entry.work.where.topology.require;
  const std::string place = label ? fmt::format("{} {}", *label, now.domain) : "the cluster";
  if (entry.work.workers > 1) {
    const std::string free =
        entry.shape->gpus > 0 ? fmt::format(" {} free, and", gpus_text(now.free_gpus)) : "";
    return fmt::format("{} has{} room for {} of them", place, free,
                       std::min<std::int64_t>(now.workers, entry.work.workers - 1));
  }
  if (entry.shape->gpus == 0) {
    return "no node has that much unreserved";
  }
  return now.free_gpus.value == 0
             ? "all that it could use are taken"
             : fmt::format("no one node has room, though {} has {} free", place, gpus_text(now.free_gpus));
}

// What keeps one worker from the node that has the most free GPUs for it.
std::string describe_best_node(const Books& books, const Entry& entry) {
  const Seeker seeker = books.hard_allowance(entry).seeker(*entry.shape, entry.work.tenant);
  std::optional<NodeNumber> best;
  MilliGpu most;
  for (NodeNumber node = 0; node < books.cluster.sites().size(); ++node) {
    const Site& site = books.cluster.site(node);
    if (site.schedulable && site.used.free_gpus() > most &&
        why_never(books.cluster, site, *entry.shape, entry.work.where).empty()) {
      best = node;
      most = site.used.free_gpus();
    }
  }
  const std::string verdict = best ? why_not_now(books.cluster, *best, seeker) : "";
  return verdict.empty() ? "" : fmt::format(" (node {}: {})", books.cluster.site(*best).node.name, verdict);
}

// Of the first GPU that it could otherwise use.
std::string describe_quarantine(const Cluster& cluster, const Entry& entry) {
  for (const Site& site : cluster.sites()) {
    if (site.kind->quarantined != 0 && entry.shape->gpus > 0 &&
        why_never(cluster, site, *entry.shape, entry.work.where).empty()) {
      return fmt::format(
          "GPU {} of node {} is quarantined. An administrator can see why with `stoker gpu list`",
          site.node.gpus[std::countr_zero(site.kind->quarantined)].index, site.node.name);
    }
  }
  return {};
}

std::string describe_reservation(const Entry& entry) {
  const std::string text = "the room for it is reserved for earlier work, which it might delay";
  if (entry.line->kept_until) {
    return fmt::format("{}. It could pass with a `time_limit` that ends by {}", text,
                       stoker::to_text(*entry.line->kept_until));
  }
  return entry.work.rank.preemptible ? text : text + ". It could pass if it were preemptible";
}

std::string why_it_waits(Books& books, const Entry& entry) {
  if (books.cluster.sites().empty()) {
    return "no node has joined yet";
  }
  if (const Result<> possible = check_satisfiable(books, entry.work); !possible) {
    return possible.error().message;
  }
  const auto because = [&](const std::string& cause) {
    return fmt::format("needs {}; {}", describe_need(entry.work), cause);
  };
  const Allowance allowance = books.hard_allowance(entry);
  if (const Allowance::Room* obstacle = allowance.obstacle(entry)) {
    return because(describe_obstacle(books.account_of(entry), *obstacle));
  }
  if (const Vacancy ever = vacancy(books.cluster, entry, Imagine::Empty); !ever.fits) {
    const auto away = std::ranges::find_if(books.cluster.sites(), [&](const Site& site) {
      return !site.schedulable && why_never(books.cluster, site, *entry.shape, entry.work.where).empty();
    });
    if (away != books.cluster.sites().end()) {
      return because(fmt::format("node {} is not connected", away->node.name));
    }
    if (const std::string quarantine = describe_quarantine(books.cluster, entry); !quarantine.empty()) {
      return because(quarantine);
    }
    return because(fmt::format("even with nothing else running, {}. Ask for fewer workers, or add nodes",
                               describe_vacancy(entry, ever)));
  }
  const Vacancy now = vacancy(books.cluster, entry, Imagine::AsItIs);
  if (entry.line->kept_back) {
    return because(describe_reservation(entry));
  }
  return because(now.fits ? "the free GPUs are of models of which its tenant may have no more"
                          : describe_vacancy(entry, now) +
                                (entry.work.workers == 1 ? describe_best_node(books, entry) : ""));
}

std::string why_it_won(const Books& books, const Run& run) {
  if (run.round == 0) {
    return "it was placed before the server last started";
  }
  const Site& site = books.cluster.site(run.layout.claims.front().node);
  const Cost& cost = run.layout.cost;
  std::vector<std::string> reasons;
  if (!run.layout.domain.empty()) {
    reasons.push_back(fmt::format("{} was the tightest place that held all its workers", run.layout.domain));
  }
  if (run.made_way > 0) {
    reasons.push_back(fmt::format("no node had room, and making it there took the least: {} eviction{}",
                                  run.made_way, run.made_way == 1 ? "" : "s"));
  }
  if (cost.near < 0) {
    reasons.push_back(fmt::format("it is near {}", fmt::join(run.entry->work.where.near, " or ")));
  }
  if (run.resumed) {
    reasons.emplace_back("it was parked there");
  } else if (cost.start < 0) {
    reasons.emplace_back("its template or files were there already, so it starts sooner");
  }
  if (run.gpus.total().value > 0 && books.cluster.hardware().gpu_kinds().size() > 1 && cost.price == 0) {
    reasons.emplace_back("no other GPU model has a better price for its speed");
  }
  if (run.layout.claims.front().gpus.size() > 1 && !site.kind->links.empty() && cost.links == 0) {
    reasons.emplace_back("its GPUs are as well linked as any on the node");
  }
  if (reasons.empty() || (run.made_way == 0 && cost.near == 0 && cost.start == 0 && !run.resumed)) {
    reasons.push_back(site.kind->strategy == PoolStrategy::Spread
                          ? fmt::format("pool {} spreads, and of the nodes that fitted it was the least used",
                                        site.node.pool)
                          : "of the nodes that fitted, it stranded the least capacity for the price");
  }
  if (!run.passed.empty()) {
    reasons.emplace_back("the room is reserved, so it is evicted when the work that waits for it can start");
  }
  return fmt::format("{}", fmt::join(reasons, "; "));
}

std::string why_it_stays(Books& books, const Run& run, const Entry& waiting, const FairShares& shares,
                         Time now) {
  const Work& work = run.entry->work;
  const Account& account = books.accounts.at(work.tenant);
  if (run.state != RunState::Running) {
    return run.state == RunState::Held ? "it is about to start" : "it is stopping";
  }
  const auto is_away = [&](const Claim& claim) { return !books.cluster.site(claim.node).schedulable; };
  if (work.tenant == waiting.work.tenant && std::ranges::any_of(run.layout.claims, is_away)) {
    return "one of its nodes is not connected";
  }
  if (run.idle_since || yields_to_reservation(books, run, waiting)) {
    return "it will make way once that is enough";
  }
  if (!work.rank.preemptible) {
    return "it is not preemptible";
  }
  if (work.tenant == waiting.work.tenant) {
    if (level_of(work.rank) >= level_of(waiting.work.rank)) {
      return "its priority is as high";
    }
  } else if (!account.borrowed().contains(&run)) {
    return "it is within its tenant's quota";
  } else if (!books.account_of(waiting).could_be_within_quota(waiting)) {
    const auto share = shares.find(waiting.work.tenant);
    if (share == shares.end() ||
        books.account_of(waiting).committed() + waiting.amount > share->second.may_reclaim()) {
      return "it is borrowed, but the waiting work would be over its own tenant's quota and fair share";
    }
    if (account.committed() <= shares.at(work.tenant).may_keep()) {
      return "its tenant is within its fair share";
    }
    if (now < Evictor(books, waiting, now, 0).spared_until(run, Cause::Borrowed)) {
      return "jobs end often here, so room should come without an eviction";
    }
    if (now < Evictor::safe_until(books, run, /*for_fair_share=*/true)) {
      return "it has not had its turn yet";
    }
  }
  return now < Evictor::safe_until(books, run, false) ? "it has not had its minimum run time"
                                                      : "evicting it would not be enough yet";
}

std::vector<Holding> holders_of(Books& books, const Entry& entry, const std::vector<NodeNumber>& nodes,
                                Time now) {
  const FairShares shares = fair_shares(books, now);
  Runs runs;
  for (const NodeNumber node : nodes) {
    for (const Occupant& occupant : books.cluster.site(node).occupants) {
      if (entry.shape->gpus == 0 || occupant.run->gpus.total().value > 0) {
        runs.insert(occupant.run);
      }
    }
  }
  std::map<std::tuple<TenantId, std::string, std::string>, MilliGpu> sums;
  for (const Run* run : runs) {
    sums[{run->entry->work.tenant, run->entry->work.name, why_it_stays(books, *run, entry, shares, now)}] +=
        run->gpus.total();
  }
  std::multimap<MilliGpu, Holding, std::greater<>> by_size;
  for (const auto& [key, gpus] : sums) {
    by_size.emplace(gpus, Holding{std::get<0>(key), std::get<1>(key), gpus, std::get<2>(key)});
  }
  std::vector<Holding> holders;
  for (auto next = by_size.begin(); next != by_size.end() && holders.size() < kMostHolders; ++next) {
    holders.push_back(std::move(next->second));
  }
  return holders;
}

// When its victims will be old enough, or else when time limits will have cleared its room.
std::optional<Time> expected_start(Books& books, const Entry& entry, bool is_next, Time now) {
  Evictor evictor(books, entry, now, 0);
  evictor.ignore_age();
  if (const std::optional<Room> room = evictor.make_room()) {
    Time start = now;
    for (const Candidate& victim : room->victims) {
      const bool for_fair_share =
          victim.cause == Cause::Borrowed && !books.account_of(entry).could_be_within_quota(entry);
      start = victim.cause > Cause::Passed
                  ? std::max(start, Evictor::safe_until(books, *victim.run, for_fair_share))
                  : start;
    }
    return start;
  }
  const std::optional<Forecast> soonest = is_next ? forecast(books, entry, now) : std::nullopt;
  return soonest ? soonest->due : std::nullopt;
}

}  // namespace

Result<> check_satisfiable(Books& books, const Work& work) {
  if (work.leader) {
    TRY(check_worker(books.cluster, work, *books.shapes.of(*work.leader)).context("leader"));
  }
  return work.leader && work.workers == 1 ? Result<>()
                                          : check_worker(books.cluster, work, *books.shapes.of(work.request));
}

std::string summarise(Books& books, const Entry& entry) {
  if (entry.hold) {
    return entry.run ? "it is being moved, and its new room is held"
                     : "other work is stopping to make room for it";
  }
  if (entry.run && entry.parked && entry.run->state == RunState::Running) {
    return "it is parked there, and holds only memory";
  }
  if (entry.run) {
    return entry.run->state == RunState::Leaving ? "it is stopping" : why_it_won(books, *entry.run);
  }
  auto& [version, reason] = entry.line->reason;
  if (std::exchange(version, books.version) != books.version) {
    reason = why_it_waits(books, entry);
  }
  return reason;
}

Explanation explain(Books& books, const Entry& entry, const Reservations& reservations, Time now) {
  Explanation explanation{summarise(books, entry)};
  if (entry.line == nullptr) {
    return explanation;
  }
  const Entry& first = entry.line->first();
  if (&first != &entry) {
    explanation.summary += fmt::format(". It is in line behind {}", first.work.name);
  } else if (reservations.of_nodes.contains(entry.line->serial)) {
    explanation.summary += ". It is the first that waits, so room is reserved for it";
  }

  const Seeker seeker =
      books.hard_allowance(entry).seeker(entry.shape_of(entry.work.workers - 1), entry.work.tenant);
  NodeVerdicts verdicts;
  std::vector<NodeNumber> usable;
  for (NodeNumber node = 0; node < books.cluster.sites().size(); ++node) {
    const Site& site = books.cluster.site(node);
    std::string verdict = why_never(books.cluster, site, *seeker.shape, entry.work.where);
    if (verdict.empty()) {
      usable.push_back(node);
      verdict = site.schedulable ? why_not_now(books.cluster, node, seeker) : "not connected";
    }
    if (verdict.empty()) {
      verdict = entry.work.workers == 1
                    ? "has room"
                    : fmt::format("room for {} of its workers",
                                  books.cluster.space(node).slots(seeker, entry.work.workers));
    }
    verdicts.add(site, std::move(verdict));
  }
  explanation.nodes = verdicts.lines();
  explanation.holders = holders_of(books, entry, usable, now);
  if (&first == &entry && !entry.line->kept_back) {
    // Behind a reservation, only an eviction has a known time; the room that comes free may go to its holder.
    const bool is_next = reservations.of_nodes.empty() || reservations.of_nodes.contains(entry.line->serial);
    explanation.expected_start = expected_start(books, entry, is_next, now);
  }
  return explanation;
}

}  // namespace stoker::sched
