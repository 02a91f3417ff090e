#include "core/control/replicas.h"

#include "base/text.h"
#include "base/unit_text.h"
#include "core/control/allocations.h"
#include "core/control/claims.h"
#include "core/control/locality.h"
#include "core/control/parked_memory.h"
#include "core/control/parking.h"
#include "core/control/revisions.h"
#include "core/control/runs.h"

namespace stoker::control {
namespace {

void became_ready(Step step, EndpointControl& control, Replica& replica, int pid, StartReport start) {
  if (replica.parking) {
    became_awake(step, replica);
  } else if (const std::string failure = control.park.take_failure(); !failure.empty()) {
    start.note = fmt::format("parking failed: {}{}{}", failure, start.note.empty() ? "" : "; ", start.note);
  }
  replica.pid = pid;
  replica.start = start;
  move_to(step, replica, ReplicaState::Ready);
  note(step, replica,
       fmt::format("is ready after {} ({} start{}{})",
                   to_rough_text(step.now - (replica.parking ? replica.parking->since : replica.created)),
                   to_text(start.tier), start.note.empty() ? "" : ": ", start.note));
  const Revision& revision = control.revisions.at(replica.revision);
  node_has_run(step.state, replica.node, replica.tenant, revision.spec.workload);
  if (revision.state == RevisionState::Starting) {
    promote(step, control, replica.revision);
  }
  control.park.started(start);
}

void count_against_revision(Step step, EndpointControl& control, const Replica& replica, const Exit& exit) {
  const RevisionState state = control.revisions.at(replica.revision).state;
  if (state == RevisionState::Starting) {
    abandon(step, control, replica.revision, exit.message);
  } else if (state == RevisionState::Serving) {
    if (replica.start && exit.time - replica.created >= kHealthyAge) {
      control.health.proved_healthy();
    }
    control.health.failed(replica, exit, step.now);
  }
}

void ended(Step step, EndpointControl& control, Replica replica, const Exit& exit) {
  const bool unexpected = takes_or_will_take_calls(replica);
  control.replicas.erase(replica.id);
  control.claims.erase(replica.id);
  control.drain_deadlines.erase(replica.id);
  control.to_park.erase(replica.id);
  step.state.replica_owners.erase(replica.id);
  release(step.state, {replica.id, replica.tenant, replica.node, replica.allocation});
  replica.exit = exit;
  if (const auto cause = control.stop_causes.extract(replica.id); cause && exit.kind == ExitKind::Stopped) {
    replica.exit->message = fmt::format("it was stopped: {}", cause.mapped());
  }
  move_to(step, replica, ReplicaState::Ended);
  step.effects.exit_causes.emplace_back(replica.id, replica.exit->message);
  note(step, replica,
       exit.kind == ExitKind::Stopped ? "stopped" : fmt::format("ended: {}", cut(exit.message, '\n').first));

  if (exit.kind == ExitKind::ParkFailed) {
    parking_failed(step, control, replica, exit);
  } else if (unexpected && exit.kind != ExitKind::Lost && exit.kind != ExitKind::Stopped) {
    count_against_revision(step, control, replica, exit);
  }
  control.moving.erase(replica.id);
}

void follow_report(Step step, const ReplicaStatus& status) {
  EndpointControl& control = step.state.endpoints.at(step.state.replica_owners.at(status.replica));
  Replica& replica = control.replicas.at(status.replica);
  const bool is_current = status.turn == replica.parking.value_or(Parking{}).turn;
  if (is_current && status.start && replica.state == ReplicaState::Starting) {
    became_ready(step, control, replica, status.pid, *status.start);
  } else if (is_current && status.parked() && replica.state == ReplicaState::Parking) {
    became_parked(step, control, replica, status.parked_memory);
  }
  if (status.exit) {
    ended(step, control, replica, *status.exit);
  }
}

}  // namespace

bool takes_or_will_take_calls(const Replica& replica) {
  return replica.state <= ReplicaState::Ready;
}

void move_to(Step step, Replica& replica, ReplicaState state) {
  CHECK(state > replica.state || (replica.state == ReplicaState::Parked && state == ReplicaState::Starting));
  replica.state = state;
  if (state == ReplicaState::Ended) {
    step.state.scheduler.remove(as_work(replica.id));
  } else if (state == ReplicaState::Draining || state == ReplicaState::Stopping) {
    step.state.scheduler.leaving(as_work(replica.id));
  }
  if (replica.parking) {
    review_those_to_park_on(step.state, replica.node);
  }
  step.effects.records.emplace_back(replica);
  step.state.changed.insert(replica.endpoint);
}

void note(Step step, const Replica& replica, std::string_view text) {
  step.effects.notes.push_back(
      {replica.tenant, as_owner(replica.endpoint), fmt::format("replica {} {}", replica.id, text)});
}

void create_replica(Step step, ReplicaId wanted, const sched::Placement& placement) {
  const RevisionId revision_id = step.state.wanted_replicas.at(wanted);
  EndpointControl& control = step.state.endpoints.at(step.state.revision_owners.at(revision_id));
  const Revision& revision = control.revisions.at(revision_id);
  stop_wanting(step.state, control, wanted);
  const Replica replica{.id = wanted,
                        .tenant = revision.tenant,
                        .endpoint = revision.endpoint,
                        .revision = revision.id,
                        .node = placement.node,
                        .allocation = placement.allocation,
                        .created = step.now};
  take(step.state, {replica.id, replica.tenant, replica.node, replica.allocation});
  step.state.revision_nodes[revision.id].insert(replica.node);
  control.replicas.emplace(replica.id, replica);
  step.state.replica_owners.emplace(replica.id, replica.endpoint);
  step.state.changed.insert(replica.endpoint);
  step.effects.records.emplace_back(replica);
  step.effects.commands.emplace_back(
      replica.node, StartReplica{replica.id, step.state.tenants.at(replica.tenant), replica.endpoint,
                                 revision.id, revision.spec, replica.allocation});
}

void evict_replica(Step step, ReplicaId id, sched::Cause cause) {
  EndpointControl& control = step.state.endpoints.at(step.state.replica_owners.at(id));
  Replica& replica = control.replicas.at(id);
  note(step, replica, fmt::format("makes way: {}", to_text(cause)));
  if (cause == sched::Cause::Idle && replica.state == ReplicaState::Ready) {
    put_aside(step, control, replica);
  } else {
    wind_down(step, replica);
  }
  if (!control.to_park.contains(id)) {
    control.stop_causes.emplace(id, to_text(cause));
  }
  // These two are no reason to cut off a call.
  if (cause != sched::Cause::Idle && cause != sched::Cause::Replaced) {
    control.drain_deadlines.emplace(id, step.now + kEvictionDrain);
  }
}

void displace_replica(Step step, ReplicaId id, std::string_view cause) {
  EndpointControl& control = step.state.endpoints.at(step.state.replica_owners.at(id));
  Replica& replica = control.replicas.at(id);
  note(step, replica, fmt::format("must go: {}", cause));
  wind_down(step, replica);
  control.stop_causes.emplace(id, cause);
  control.drain_deadlines.emplace(id, step.now + kEvictionDrain);
  step.state.changed.insert(replica.endpoint);
}

void wind_down(Step step, Replica& replica) {
  EndpointControl& control = step.state.endpoints.at(replica.endpoint);
  const TargetLoad* load = control.load_of(replica.id);
  const bool only_waited_to_park = control.to_park.erase(replica.id) > 0 && load != nullptr && load->drained;
  if (replica.state == ReplicaState::Ready) {
    move_to(step, replica, ReplicaState::Draining);
  } else if (only_waited_to_park ||
             (replica.state != ReplicaState::Draining && replica.state < ReplicaState::Stopping)) {
    stop(step, replica);
  }
}

void stop(Step step, Replica& replica) {
  step.state.endpoints.at(replica.endpoint).to_park.erase(replica.id);
  if (replica.state < ReplicaState::Stopping) {
    move_to(step, replica, ReplicaState::Stopping);
  }
  step.effects.commands.emplace_back(replica.node, StopReplica{replica.id});
}

void stop_everything(Step step) {
  step.state.closing = true;
  for (auto& [endpoint, control] : step.state.endpoints) {
    step.state.changed.insert(endpoint);
    for (auto& [id, replica] : control.replicas) {
      stop(step, replica);
    }
  }
  interrupt_every_run(step);
}

void replica_reported(Step step, NodeId node, const ReplicaStatus& status) {
  if (!step.state.tenant_of(node, status.replica)) {
    // It holds nothing in the ledger, so it must not run.
    step.effects.commands.emplace_back(node, status.exit ? NodeCommand(ForgetReplica{status.replica})
                                                         : NodeCommand(StopReplica{status.replica}));
    return;
  }
  if (step.state.workers.contains(status.replica)) {
    worker_reported(step, status);
  } else {
    follow_report(step, status);
  }
  if (status.exit) {
    step.effects.commands.emplace_back(node, ForgetReplica{status.replica});
  }
}

void load_reported(Step step, Load load) {
  const auto found = step.state.endpoints.find(load.endpoint);
  if (found == step.state.endpoints.end()) {
    return;
  }
  EndpointControl& control = found->second;
  for (const TargetLoad& target : load.targets) {
    const auto replica = control.replicas.find(target.replica);
    if (replica == control.replicas.end()) {
      continue;
    }
    const TargetLoad* before = control.load_of(target.replica);
    const bool first_answer = target.answered > 0 && (before == nullptr || before->answered == 0);
    if (first_answer && replica->second.state == ReplicaState::Ready) {
      control.health.proved_healthy();
    }
    if (target.drained && replica->second.state == ReplicaState::Draining &&
        !control.to_park.contains(target.replica)) {
      stop(step, replica->second);
    }
  }
  step.state.changed.insert(load.endpoint);
  control.load = std::move(load);
}

}  // namespace stoker::control
