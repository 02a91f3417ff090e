#include "core/control/routes.h"

#include "core/control/claims.h"

namespace stoker::control {

std::optional<Refusal> refusal_of(const State& state, const EndpointControl& control, Time now) {
  if (state.closing) {
    return Refusal{"unavailable", "Stoker is shutting down"};
  }
  if (control.endpoint.deleting) {
    return Refusal{"deleted", "the endpoint is being deleted"};
  }
  const Revision* serving = control.revision_in(RevisionState::Serving);
  if (serving == nullptr) {
    const Revision& latest = control.latest_revision();
    if (latest.state == RevisionState::Starting) {
      return std::nullopt;
    }
    return Refusal{"start_failed",
                   fmt::format("revision {} failed to start: {}", latest.number, latest.failure)};
  }
  if (const Result<> fits = check_fits_a_node(state, serving->tenant, serving->spec); !fits) {
    return Refusal{std::string(kUnsatisfiable), fits.error().message};
  }
  return control.health.backing_off(now) ? control.health.refusal() : std::nullopt;
}

Route route_of(const State& state, const EndpointControl& control, Time now) {
  const Revision& current = control.current_revision();
  Route route{control.endpoint.id, control.endpoint.tenant, control.endpoint.name, current.spec.calls};

  bool one_is_starting = false;
  for (const Replica* replica : control.replicas_oldest_first()) {
    if (replica->state == ReplicaState::Parked) {
      continue;
    }
    if (!state.connected(replica->node)) {
      route.waiting_for =
          fmt::format("node {} is not connected", state.cluster.at(replica->node).node().name);
    } else if (replica->state == ReplicaState::Starting) {
      one_is_starting = true;
      route.waiting_for = "a replica is starting";
    } else if (replica->state == ReplicaState::Parking) {
      route.waiting_for = "a replica is being parked, and will then resume";
    } else if (replica->state <= ReplicaState::Draining) {
      route.targets.push_back(
          {replica->id, replica->node, control.revisions.at(replica->revision).spec.calls.concurrency,
           replica->state == ReplicaState::Draining, replica->start.value_or(StartReport{})});
    }
  }
  if (const auto want = control.wants.find(current.id); want != control.wants.end()) {
    route.waiting_for = reason_of(state, want->second, now);
  }
  if (!one_is_starting) {
    route.refusal = refusal_of(state, control, now);
  }
  return route;
}

}  // namespace stoker::control
