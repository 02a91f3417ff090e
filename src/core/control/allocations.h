#pragma once

#include "core/control/state.h"

// What replicas and workers hold, in the ledger that checks the scheduler.
namespace stoker::control {

struct Holder {
  ReplicaId id;
  TenantId tenant;
  NodeId node;
  const Allocation& allocation;
};

void take(State& state, const Holder& holder);
void release(State& state, const Holder& holder);

// Of a replica or worker that has not ended.
Holder holder_of(const State& state, ReplicaId id);

// Records the recent use of tenants whose GPUs have changed. In between it follows from what they hold.
void record_recent_use(Step step);

}  // namespace stoker::control
