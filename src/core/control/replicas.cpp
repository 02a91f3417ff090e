#include "core/control/replicas.h"

#include "base/text.h"
#include "base/unit_text.h"
#include "core/control/revisions.h"

namespace stoker::control {
namespace {

void move_to(Step step, Replica& replica, ReplicaState state) {
  CHECK(state > replica.state);
  replica.state = state;
  step.effects.records.emplace_back(replica);
  step.state.changed.insert(replica.endpoint);
}

void note(Step step, const Replica& replica, std::string_view text) {
  step.effects.notes.push_back(
      {replica.tenant, as_owner(replica.endpoint), fmt::format("replica {} {}", replica.id, text)});
}

void became_ready(Step step, EndpointControl& control, Replica& replica, int pid, const StartReport& start) {
  replica.pid = pid;
  replica.start = start;
  move_to(step, replica, ReplicaState::Ready);
  note(step, replica,
       fmt::format("is ready after {} ({} start{}{})", to_rough_text(step.now - replica.created),
                   to_text(start.tier), start.note.empty() ? "" : ": ", start.note));
  if (control.revisions.at(replica.revision).state == RevisionState::Starting) {
    promote(step, control, replica.revision);
  }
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
  step.state.replica_owners.erase(replica.id);
  step.state.cluster.at(replica.node).release(replica.allocation);
  replica.exit = exit;
  move_to(step, replica, ReplicaState::Ended);
  step.effects.exit_causes.emplace_back(replica.id, exit.message);
  note(step, replica,
       exit.kind == ExitKind::Stopped ? "stopped" : fmt::format("ended: {}", cut(exit.message, '\n').first));

  if (unexpected && exit.kind != ExitKind::Lost && exit.kind != ExitKind::Stopped) {
    count_against_revision(step, control, replica, exit);
  }
}

}  // namespace

bool takes_or_will_take_calls(const Replica& replica) {
  return replica.state <= ReplicaState::Ready;
}

void create_replica(Step step, EndpointControl& control, const sched::Placement& placement) {
  const Revision& revision = control.revisions.at(placement.revision);
  const Replica replica{.id = step.state.ids.next<ReplicaId>(),
                        .tenant = revision.tenant,
                        .endpoint = revision.endpoint,
                        .revision = revision.id,
                        .node = placement.node,
                        .allocation = placement.allocation,
                        .created = step.now};
  step.state.cluster.at(replica.node).take(replica.tenant, replica.allocation);
  control.replicas.emplace(replica.id, replica);
  step.state.replica_owners.emplace(replica.id, replica.endpoint);
  step.state.changed.insert(replica.endpoint);
  step.effects.records.emplace_back(replica);
  step.effects.commands.emplace_back(
      replica.node, StartReplica{replica.id, step.state.tenants.at(replica.tenant), replica.endpoint,
                                 revision.id, revision.spec, replica.allocation});
}

void wind_down(Step step, Replica& replica) {
  if (replica.state == ReplicaState::Ready) {
    move_to(step, replica, ReplicaState::Draining);
  } else if (replica.state == ReplicaState::Starting) {
    stop(step, replica);
  }
}

void stop(Step step, Replica& replica) {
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
}

void replica_reported(Step step, NodeId node, const ReplicaStatus& status) {
  const auto owner = step.state.replica_owners.find(status.replica);
  EndpointControl* control =
      owner == step.state.replica_owners.end() ? nullptr : &step.state.endpoints.at(owner->second);
  if (control == nullptr || control->replicas.at(status.replica).node != node) {
    // It holds nothing in the ledger, so it must not run.
    step.effects.commands.emplace_back(node, status.exit ? NodeCommand(ForgetReplica{status.replica})
                                                         : NodeCommand(StopReplica{status.replica}));
    return;
  }
  Replica& replica = control->replicas.at(status.replica);
  if (status.start && replica.state == ReplicaState::Starting) {
    became_ready(step, *control, replica, status.pid, *status.start);
  }
  if (status.exit) {
    ended(step, *control, replica, *status.exit);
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
    if (target.drained && replica->second.state == ReplicaState::Draining) {
      stop(step, replica->second);
    }
  }
  step.state.changed.insert(load.endpoint);
  control.load = std::move(load);
}

}  // namespace stoker::control
