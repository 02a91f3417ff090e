#include "core/control/nodes.h"

#include <algorithm>

#include "core/control/replicas.h"

namespace stoker::control {
namespace {

std::vector<Replica*> replicas_on(State& state, NodeId node) {
  std::vector<Replica*> replicas;
  for (auto& [endpoint, control] : state.endpoints) {
    for (auto& [id, replica] : control.replicas) {
      if (replica.node == node) {
        replicas.push_back(&replica);
      }
    }
  }
  return replicas;
}

// The node may have come back with other GPUs.
void rebuild_ledger(Step step, const Node& node) {
  sched::NodeLedger ledger(node);
  for (const Replica* replica : replicas_on(step.state, node.id)) {
    ledger.take(replica->tenant, replica->allocation);
  }
  ledger.schedulable = true;
  step.state.cluster.insert_or_assign(node.id, std::move(ledger));
  step.effects.records.emplace_back(node);
}

void review_every_endpoint(State& state) {
  for (const auto& [id, control] : state.endpoints) {
    state.changed.insert(id);
  }
}

}  // namespace

void node_connected(Step step, const Node& node, const std::vector<ReplicaStatus>& replicas,
                    const std::vector<Template>& templates) {
  rebuild_ledger(step, node);
  review_every_endpoint(step.state);

  std::vector<ReplicaStatus> statuses = replicas;
  for (const Replica* replica : replicas_on(step.state, node.id)) {
    if (std::ranges::find(replicas, replica->id, &ReplicaStatus::replica) == replicas.end()) {
      const std::string message =
          fmt::format("node {} restarted, and the replica was no longer there", node.name);
      statuses.push_back({.replica = replica->id, .exit = Exit{ExitKind::Lost, {}, message, step.now}});
    }
  }
  for (const ReplicaStatus& status : statuses) {
    replica_reported(step, node.id, status);
  }
  for (Replica* replica : replicas_on(step.state, node.id)) {
    if (replica->state == ReplicaState::Stopping) {
      stop(step, *replica);  // the first command may never have arrived
    } else if (!step.state.cluster.at(node.id).has_gpus_of(replica->allocation)) {
      wind_down(step, *replica);
    }
  }
  for (const Template& status : templates) {
    template_reported(step, node.id, status);
  }
}

void node_disconnected(Step step, NodeId node) {
  step.state.cluster.at(node).schedulable = false;
  for (auto& [revision, holders] : step.state.templates) {
    holders.erase(node);
  }
  std::erase_if(step.state.templates, [](const auto& entry) { return entry.second.empty(); });
  review_every_endpoint(step.state);
}

void revision_reported(Step step, NodeId node, RevisionId revision) {
  const auto owner = step.state.revision_owners.find(revision);
  if (owner == step.state.revision_owners.end() ||
      step.state.endpoints.at(owner->second).revisions.at(revision).state > RevisionState::Serving) {
    step.effects.commands.emplace_back(node, DropTemplate{revision, true});
  }
}

void template_reported(Step step, NodeId node, const Template& status) {
  revision_reported(step, node, status.revision);
  if (const auto owner = step.state.revision_owners.find(status.revision);
      owner != step.state.revision_owners.end()) {
    step.state.templates[status.revision][node] = status;
    step.state.changed.insert(owner->second);
  }
}

void template_gone(Step step, NodeId node, RevisionId revision) {
  const auto held = step.state.templates.find(revision);
  if (held == step.state.templates.end()) {
    return;
  }
  held->second.erase(node);
  if (held->second.empty()) {
    step.state.templates.erase(held);
  }
  step.state.changed.insert(step.state.revision_owners.at(revision));
}

}  // namespace stoker::control
