#include "core/control/parked_memory.h"

#include <algorithm>

#include "core/control/replicas.h"
#include "core/scale/templates.h"

namespace stoker::control {
namespace {

constexpr int kBudgetPercent = 60;

std::vector<Replica*> replicas_on(State& state, NodeId node) {
  std::vector<Replica*> replicas;
  for (const ReplicaId id : state.contents.at(node).replicas) {
    if (const auto owner = state.replica_owners.find(id); owner != state.replica_owners.end()) {
      replicas.push_back(&state.endpoints.at(owner->second).replicas.at(id));
    }
  }
  return replicas;
}

// What it holds only because it is parked, or is on its way into or out of that.
Bytes held_for_parking(const Replica& replica) {
  if (!replica.parking || replica.allocation == replica.parking->awake) {
    return {};
  }
  const bool is_asleep = replica.allocation.cpu_reserved.value == 0;
  return replica.allocation.memory_reserved - (is_asleep ? Bytes{} : replica.parking->awake.memory_reserved);
}

double worth_of(const State& state, const Replica& replica, Bytes memory, Time since, Time now) {
  const Duration saved = state.endpoints.at(replica.endpoint).park.time_saved();
  return scale::worth({.memory = memory, .time_saved = saved, .last_used = since}, now);
}

double worth_of(const State& state, const Replica& parked, Time now) {
  return worth_of(state, parked, parked.allocation.memory_reserved, parked.parking->since, now);
}

bool is_wanted(const State& state, const Replica& parked) {
  return state.endpoints.at(parked.endpoint).wants.contains(parked.revision);
}

std::vector<Replica*> least_worth_first(Step step, NodeId node) {
  std::vector<Replica*> parked = parked_on(step.state, node);
  std::ranges::sort(parked, {}, [&](const Replica* replica) {
    return std::tuple(is_wanted(step.state, *replica), worth_of(step.state, *replica, step.now), replica->id);
  });
  return parked;
}

void drop(Step step, Replica& parked) {
  note(step, parked, "is no longer kept parked: its node's memory is needed for others");
  stop(step, parked);
}

}  // namespace

Bytes parking_budget(const Node& node) {
  return node.memory * kBudgetPercent / 100;
}

std::vector<Replica*> parked_on(State& state, NodeId node) {
  std::vector<Replica*> parked = replicas_on(state, node);
  std::erase_if(parked, [](const Replica* replica) { return replica->state != ReplicaState::Parked; });
  return parked;
}

ParkingRoom make_parking_room(Step step, const Replica& replica, Bytes needed) {
  Bytes held;
  Bytes coming;
  for (const Replica* other : replicas_on(step.state, replica.node)) {
    held += held_for_parking(*other);
    coming += other->state == ReplicaState::Parked ? Bytes{} : held_for_parking(*other);
  }
  const sched::NodeLedger& ledger = step.state.cluster.at(replica.node);
  const Bytes free =
      std::min(ledger.node().memory - ledger.memory_reserved(), parking_budget(ledger.node()) - held);
  // `needed` may be out of date, so room that is on its way is worth the wait.
  if (coming.value > 0 && free < replica.allocation.gpus.front().memory) {
    return {std::max(free, Bytes{}), true};
  }
  const double own_worth = worth_of(step.state, replica, needed, step.now, step.now);
  std::vector<Replica*> victims;
  Bytes freed;
  for (Replica* parked : least_worth_first(step, replica.node)) {
    if (free + freed < needed && !is_wanted(step.state, *parked) &&
        worth_of(step.state, *parked, step.now) <= own_worth) {
      victims.push_back(parked);
      freed += parked->allocation.memory_reserved;
    }
  }
  if (victims.empty() || free + freed < needed) {
    return {std::max(free, Bytes{})};
  }
  for (Replica* victim : victims) {
    drop(step, *victim);
  }
  return {std::max(free, Bytes{}), true};
}

void keep_parked_in_budget(Step step, NodeId node) {
  const std::vector<Replica*> parked = least_worth_first(step, node);
  Bytes over = Bytes{} - parking_budget(step.state.cluster.at(node).node());
  for (const Replica* replica : parked) {
    over += replica->allocation.memory_reserved;
  }
  for (auto next = parked.begin(); over.value > 0; ++next) {
    over -= (*next)->allocation.memory_reserved;
    drop(step, **next);
  }
}

void review_those_to_park_on(State& state, NodeId node) {
  for (const Replica* replica : replicas_on(state, node)) {
    if (state.endpoints.at(replica->endpoint).to_park.contains(replica->id)) {
      state.changed.insert(replica->endpoint);
    }
  }
}

}  // namespace stoker::control
