#include "core/control/nodes.h"

#include "core/control/allocations.h"
#include "core/control/gpus.h"
#include "core/control/locality.h"
#include "core/control/parking.h"
#include "core/control/replicas.h"
#include "core/control/runs.h"
#include "core/control/tenants.h"

namespace stoker::control {
namespace {

void review_endpoints_on(State& state, NodeId node) {
  for (const ReplicaId id : state.contents.at(node).replicas) {
    if (const auto owner = state.replica_owners.find(id); owner != state.replica_owners.end()) {
      state.changed.insert(owner->second);
    }
  }
}

// One more node can only help. But the first, or one that has changed, may show that an endpoint fits
// nowhere.
void review_what_fits(State& state, const Node& node) {
  const auto known = state.cluster.find(node.id);
  if (state.cluster.empty() || (known != state.cluster.end() && known->second.node() != node)) {
    for (const auto& [id, control] : state.endpoints) {
      state.changed.insert(id);
    }
  }
  state.changed.merge(std::exchange(state.unsatisfiable, {}));
}

void report_missing(Step step, const Node& node, ReplicaId id) {
  const bool worker = step.state.workers.contains(id);
  if (worker && send_start_again(step, id)) {
    return;
  }
  const std::string message = fmt::format("node {} restarted, and the {} was no longer there", node.name,
                                          worker ? "worker" : "replica");
  replica_reported(step, node.id, {.replica = id, .exit = Exit{ExitKind::Lost, {}, message, step.now}});
}

// A command to stop may never have arrived, and the node may have come back with other GPUs.
void check_survivor(Step step, NodeId node, ReplicaId id) {
  State& state = step.state;
  const bool has_gpus = state.cluster.at(node).has_gpus_of(holder_of(state, id).allocation);
  if (const auto worker = state.workers.find(id); worker != state.workers.end()) {
    JobControl& control = state.jobs.at(worker->second.job);
    if (control.job.state == JobState::Stopping) {
      step.effects.commands.emplace_back(node, StopReplica{id});
    } else if (!has_gpus) {
      stop_run(step, control, RunOutcome::Interrupted,
               fmt::format("node {} lost one of its GPUs", state.cluster.at(node).node().name));
    }
    return;
  }
  Replica& replica = state.endpoints.at(state.replica_owners.at(id)).replicas.at(id);
  if (replica.state == ReplicaState::Stopping) {
    stop(step, replica);
  } else if (!has_gpus) {
    wind_down(step, replica);
  } else if (replica.state == ReplicaState::Parked) {
    offer_parked(state, replica);
  } else {
    repeat_parking_order(step, replica);
  }
}

}  // namespace

void put_node(State& state, const Node& node, bool schedulable) {
  sched::NodeLedger ledger(node);
  for (const ReplicaId id : state.contents[node.id].replicas) {
    const Holder holder = holder_of(state, id);
    ledger.take(holder.tenant, holder.allocation);
  }
  ledger.schedulable = schedulable;
  ledger.quarantined = quarantined_on(state, node);
  follow_settings(state.settings, ledger);
  state.scheduler.set_node(node, schedulable, {ledger.quarantined, state.contents.at(node.id).strained()});
  state.cluster.insert_or_assign(node.id, std::move(ledger));
  for (const Gpu& gpu : node.gpus) {
    Gpu& example = state.gpu_models.try_emplace(gpu.model, gpu).first->second;
    if (example.mig_profiles.size() < gpu.mig_profiles.size()) {
      example = gpu;
    }
    example.mig_mode = MigMode::Either;
  }
}

void node_changed(Step step, const Node& node) {
  State& state = step.state;
  const auto known = state.cluster.find(node.id);
  if (known == state.cluster.end() || known->second.node() != node) {
    step.effects.records.emplace_back(node);
  }
  review_what_fits(state, node);
  put_node(state, node, true);
  review_endpoints_on(state, node.id);
}

void node_connected(Step step, const Node& node, const std::vector<ReplicaStatus>& replicas,
                    const std::vector<Template>& templates, const std::vector<GpuFault>& faults) {
  State& state = step.state;
  node_changed(step, node);
  for (const GpuFault& fault : faults) {
    gpu_fault_reported(step, node.id, fault);
  }
  send_gpu_orders(step, node.id);

  std::set<ReplicaId> missing = state.contents.at(node.id).replicas;
  for (const ReplicaStatus& status : replicas) {
    missing.erase(status.replica);
    replica_reported(step, node.id, status);
  }
  for (const ReplicaId id : missing) {
    report_missing(step, node, id);
  }
  for (const ReplicaId id : state.contents.at(node.id).replicas) {
    check_survivor(step, node.id, id);
  }
  for (const Template& status : templates) {
    template_reported(step, node.id, status);
  }
}

void node_disconnected(Step step, NodeId node) {
  sched::NodeLedger& ledger = step.state.cluster.at(node);
  ledger.schedulable = false;
  NodeContents& contents = step.state.contents.at(node);
  contents.readings = {};
  contents.strains.clear();
  step.state.scheduler.set_node(ledger.node(), false, {ledger.quarantined});
  for (const RevisionId revision : std::set(contents.templates)) {
    template_gone(step, node, revision);
  }
  review_endpoints_on(step.state, node);
}

void revision_reported(Step step, NodeId node, RevisionId revision) {
  State& state = step.state;
  const auto owner = state.revision_owners.find(revision);
  const Revision* known = owner == state.revision_owners.end()
                              ? nullptr
                              : &state.endpoints.at(owner->second).revisions.at(revision);
  if (known == nullptr || known->state > RevisionState::Serving) {
    step.effects.commands.emplace_back(node, DropTemplate{revision, true});
  } else if (state.revision_nodes[revision].insert(node).second) {
    node_has_run(state, node, known->tenant, known->spec.workload);
  }
}

void template_reported(Step step, NodeId node, const Template& status) {
  revision_reported(step, node, status.revision);
  if (const auto owner = step.state.revision_owners.find(status.revision);
      owner != step.state.revision_owners.end()) {
    step.state.templates[status.revision][node] = status;
    step.state.contents.at(node).templates.insert(status.revision);
    node_has_template(step.state, node, status);
    step.state.changed.insert(owner->second);
  }
}

void template_gone(Step step, NodeId node, RevisionId revision) {
  if (step.state.contents.at(node).templates.erase(revision) == 0) {
    return;
  }
  std::map<NodeId, Template>& holders = step.state.templates.at(revision);
  holders.erase(node);
  if (holders.empty()) {
    step.state.templates.erase(revision);
  }
  node_lost_template(step.state, node, revision);
  step.state.changed.insert(step.state.revision_owners.at(revision));
}

}  // namespace stoker::control
