#include "core/sched/endpoint_plan.h"

#include <algorithm>
#include <tuple>

#include "core/sched/fit.h"

namespace stoker::sched::inline endpoints_only {
namespace {

// Lower is better: a node with the template first, then the one whose GPUs and CPUs are fullest.
auto cost(const NodeLedger& ledger, const Demand& demand) {
  const auto free_gpus = std::ranges::count(ledger.gpu_use(), 0, &GpuUse::holders);
  return std::tuple(!demand.nodes_with_template.contains(ledger.node().id), free_gpus,
                    ledger.node().cpu - ledger.cpu_reserved());
}

std::optional<Placement> best_placement(const Cluster& now, const Cluster& soon, const Demand& demand) {
  std::optional<Placement> best;
  for (const auto& [id, ledger] : now) {
    if (!ledger.schedulable || (best && cost(now.at(best->node), demand) <= cost(ledger, demand))) {
      continue;
    }
    if (std::optional<Allocation> allocation = fit(ledger, soon.at(id), demand.tenant, demand.request)) {
      best = Placement{demand.revision, id, std::move(*allocation)};
    }
  }
  return best;
}

// The holders on this node that must go for `demand` to fit, none of them needless; or nothing if all would
// not do.
std::vector<Holder> victims_on(NodeLedger ledger, const Demand& demand, const std::vector<Holder>& yielding) {
  const auto fits = [&] { return fit(ledger, ledger, demand.tenant, demand.request).has_value(); };
  std::vector<Holder> released;
  for (const Holder& holder : yielding) {
    const bool may_stop = !holder.yields_only_to || holder.yields_only_to == demand.revision;
    if (holder.node == ledger.node().id && may_stop && !fits()) {
      ledger.release(holder.allocation);
      released.push_back(holder);
    }
  }
  if (!fits()) {
    return {};
  }
  std::vector<Holder> victims;
  for (auto holder = released.rbegin(); holder != released.rend(); ++holder) {
    ledger.take(holder->tenant, holder->allocation);
    if (!fits()) {
      ledger.release(holder->allocation);
      victims.push_back(*holder);
    }
  }
  return victims;
}

class Planner {
 public:
  Planner(const Cluster& cluster, const Question& question)
      : now_(cluster), soon_(cluster), yielding_(question.yielding) {
    for (const Holder& holder : question.leaving) {
      soon_.at(holder.node).release(holder.allocation);
    }
  }

  void serve(const Demand& demand) {
    int left = demand.count;
    while (left > 0 && place(demand)) {
      --left;
    }
    if (left == 0) {
      return;
    }
    int held = 0;
    while (held < left && (hold_room(demand) || (make_room(demand) && hold_room(demand)))) {
      ++held;
    }
    plan_.waits.push_back({demand.revision, held > 0 ? "another replica is stopping to make room"
                                                     : explain_wait(soon_, demand.tenant, demand.request)});
  }

  Plan finish() { return std::move(plan_); }

 private:
  bool place(const Demand& demand) {
    std::optional<Placement> placement = best_placement(now_, soon_, demand);
    if (placement) {
      now_.at(placement->node).take(demand.tenant, placement->allocation);
      soon_.at(placement->node).take(demand.tenant, placement->allocation);
      plan_.placements.push_back(*placement);
    }
    return placement.has_value();
  }

  bool hold_room(const Demand& demand) {
    const std::optional<Placement> placement = best_placement(soon_, soon_, demand);
    if (placement) {
      soon_.at(placement->node).take(demand.tenant, placement->allocation);
    }
    return placement.has_value();
  }

  bool make_room(const Demand& demand) {
    std::vector<Holder> fewest;
    for (const auto& [id, ledger] : soon_) {
      std::vector<Holder> victims =
          ledger.schedulable ? victims_on(ledger, demand, yielding_) : std::vector<Holder>();
      if (!victims.empty() && (fewest.empty() || victims.size() < fewest.size())) {
        fewest = std::move(victims);
      }
    }
    for (const Holder& victim : fewest) {
      soon_.at(victim.node).release(victim.allocation);
      std::erase_if(yielding_, [&](const Holder& holder) { return holder.replica == victim.replica; });
      plan_.stops.push_back(victim.replica);
    }
    return !fewest.empty();
  }

  Cluster now_;
  Cluster soon_;  // once the leaving replicas are gone, and the room held for waiting demands is taken
  std::vector<Holder> yielding_;
  Plan plan_;
};

}  // namespace

Plan make_plan(const Cluster& cluster, const Question& question) {
  Planner planner(cluster, question);
  for (const Demand& demand : question.demands) {
    planner.serve(demand);
  }
  return planner.finish();
}

}  // namespace stoker::sched::inline endpoints_only
