#include "core/control/applier.h"

#include "core/control/replicas.h"

namespace stoker::control {
namespace {

// The endpoint whose revision this is, if it still wants a replica of it.
EndpointControl* wanting(State& state, RevisionId revision) {
  const auto owner = state.revision_owners.find(revision);
  if (owner == state.revision_owners.end()) {
    return nullptr;
  }
  EndpointControl& control = state.endpoints.at(owner->second);
  return control.wants.contains(revision) ? &control : nullptr;
}

bool commit(Step step, const sched::Placement& placement) {
  EndpointControl* control = wanting(step.state, placement.revision);
  const auto node = step.state.cluster.find(placement.node);
  if (control == nullptr || node == step.state.cluster.end() || !node->second.schedulable ||
      !node->second.has_room(control->endpoint.tenant, placement.allocation)) {
    return false;
  }
  create_replica(step, *control, placement);
  if (--control->wants.at(placement.revision).count == 0) {
    control->wants.erase(placement.revision);
  }
  return true;
}

}  // namespace

int apply(Step step, const sched::Plan& plan) {
  int refused = 0;
  for (const sched::Placement& placement : plan.placements) {
    refused += commit(step, placement) ? 0 : 1;
  }
  for (const ReplicaId id : plan.stops) {
    if (const auto owner = step.state.replica_owners.find(id); owner != step.state.replica_owners.end()) {
      wind_down(step, step.state.endpoints.at(owner->second).replicas.at(id));
    }
  }
  for (const sched::Wait& wait : plan.waits) {
    EndpointControl* control = wanting(step.state, wait.revision);
    if (control != nullptr && control->wants.at(wait.revision).reason != wait.reason) {
      control->wants.at(wait.revision).reason = wait.reason;
      step.state.changed.insert(control->endpoint.id);
    }
  }
  return refused;
}

}  // namespace stoker::control
