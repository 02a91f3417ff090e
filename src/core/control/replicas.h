#pragma once

#include "core/control/state.h"

// A replica's life: starting, ready, draining, stopping, ended. parking.h has its rest in between.
namespace stoker::control {

// How long an evicted replica's calls in flight may keep its GPUs from the work that is owed them.
constexpr Duration kEvictionDrain = 30s;

bool takes_or_will_take_calls(const Replica& replica);

void move_to(Step step, Replica& replica, ReplicaState state);
void note(Step step, const Replica& replica, std::string_view text);  // in its endpoint's log

// For the applier alone, which has checked that there is room.
void create_replica(Step step, ReplicaId wanted, const sched::Placement& placement);
void evict_replica(Step step, ReplicaId id, sched::Cause cause);

// It must leave its GPU, whether or not its calls end soon.
void displace_replica(Step step, ReplicaId id, std::string_view cause);

// Stops it without cutting off a call: a ready one is first drained by the gateway.
void wind_down(Step step, Replica& replica);

void stop(Step step, Replica& replica);

// Stops every replica, busy or not, and every worker, and lets no other start. Jobs wait for the next start.
void stop_everything(Step step);

// For a worker too.
void replica_reported(Step step, NodeId node, const ReplicaStatus& status);
void load_reported(Step step, Load load);

}  // namespace stoker::control
