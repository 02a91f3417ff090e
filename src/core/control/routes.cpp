#include "core/control/routes.h"

#include <algorithm>

#include "core/sched/fit.h"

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
  if (const Result<> fits = sched::check_satisfiable(state.cluster, serving->spec.workload.resources);
      !fits) {
    return Refusal{"unsatisfiable", fits.error().message};
  }
  return control.health.backing_off(now) ? control.health.refusal() : std::nullopt;
}

Route route_of(const State& state, const EndpointControl& control, Time now) {
  const Revision& current = control.current_revision();
  Route route{control.endpoint.id, control.endpoint.tenant, control.endpoint.name, current.spec.calls};

  std::vector<const Replica*> replicas;
  replicas.reserve(control.replicas.size());
  for (const auto& [id, replica] : control.replicas) {
    replicas.push_back(&replica);
  }
  std::ranges::sort(replicas, {},
                    [](const Replica* replica) { return std::pair(replica->created, replica->id); });

  bool one_is_starting = false;
  for (const Replica* replica : replicas) {
    if (!state.connected(replica->node)) {
      route.waiting_for =
          fmt::format("node {} is not connected", state.cluster.at(replica->node).node().name);
    } else if (replica->state == ReplicaState::Starting) {
      one_is_starting = true;
      route.waiting_for = "a replica is starting";
    } else if (replica->state < ReplicaState::Stopping) {
      route.targets.push_back(
          {replica->id, replica->node, control.revisions.at(replica->revision).spec.calls.concurrency,
           replica->state == ReplicaState::Draining, replica->start.value_or(StartReport{})});
    }
  }
  if (const auto want = control.wants.find(current.id); want != control.wants.end()) {
    route.waiting_for = want->second.reason;
  }
  if (!one_is_starting) {
    route.refusal = refusal_of(state, control, now);
  }
  return route;
}

}  // namespace stoker::control
