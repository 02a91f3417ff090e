#pragma once

#include "core/control/state.h"
#include "core/sched/endpoint_plan.h"

// A replica's life: starting, ready, draining, stopping, ended.
namespace stoker::control {

bool takes_or_will_take_calls(const Replica& replica);

// For the applier alone, which has checked that there is room.
void create_replica(Step step, EndpointControl& control, const sched::Placement& placement);

// Stops it without cutting off a call: a ready one is first drained by the gateway.
void wind_down(Step step, Replica& replica);

void stop(Step step, Replica& replica);

// Stops every replica, busy or not, and lets no other start.
void stop_everything(Step step);

void replica_reported(Step step, NodeId node, const ReplicaStatus& status);
void load_reported(Step step, Load load);

}  // namespace stoker::control
