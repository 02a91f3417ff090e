#pragma once

#include "core/control/state.h"

// A replica's life: starting, ready, draining, stopping, ended.
namespace stoker::control {

// How long an evicted replica's calls in flight may keep its GPUs from the work that is owed them.
constexpr Duration kEvictionDrain = 30s;

bool takes_or_will_take_calls(const Replica& replica);

// For the applier alone, which has checked that there is room.
void create_replica(Step step, ReplicaId wanted, const sched::Placement& placement);
void evict_replica(Step step, ReplicaId id, sched::Cause cause);

// Stops it without cutting off a call: a ready one is first drained by the gateway.
void wind_down(Step step, Replica& replica);

void stop(Step step, Replica& replica);

// Stops every replica, busy or not, and every worker, and lets no other start. Jobs wait for the next start.
void stop_everything(Step step);

// For a worker too.
void replica_reported(Step step, NodeId node, const ReplicaStatus& status);
void load_reported(Step step, Load load);

}  // namespace stoker::control
