#include "core/control/allocations.h"

namespace stoker::control {

void take(State& state, const Holder& holder) {
  state.cluster.at(holder.node).take(holder.tenant, holder.allocation);
  state.contents[holder.node].replicas.insert(holder.id);
  if (!holder.allocation.gpus.empty()) {
    state.changed_use.insert(holder.tenant);
  }
}

void release(State& state, const Holder& holder) {
  state.cluster.at(holder.node).release(holder.allocation);
  state.contents.at(holder.node).replicas.erase(holder.id);
  if (!holder.allocation.gpus.empty()) {
    state.changed_use.insert(holder.tenant);
  }
}

Holder holder_of(const State& state, ReplicaId id) {
  if (const auto place = state.workers.find(id); place != state.workers.end()) {
    const Run& run = state.jobs.at(place->second.job).run.value();
    const Worker& worker = run.workers.at(place->second.rank);
    return {id, run.tenant, worker.node, worker.allocation};
  }
  const Replica& replica = state.endpoints.at(state.replica_owners.at(id)).replicas.at(id);
  return {id, replica.tenant, replica.node, replica.allocation};
}

void record_recent_use(Step step) {
  for (const TenantId tenant : std::exchange(step.state.changed_use, {})) {
    const double gpus = step.state.scheduler.recent_use(tenant, step.now);
    step.effects.records.emplace_back(RecentUse{tenant, gpus, step.now});
  }
}

}  // namespace stoker::control
