#include "core/control/applier.h"

#include "core/control/parking.h"
#include "core/control/replicas.h"
#include "core/control/runs.h"

namespace stoker::control {
namespace {

// A gang's workers may share a node, so each is tried beside those before it.
bool has_room(sched::Cluster& cluster, TenantId tenant, std::span<const sched::Placement> workers) {
  std::size_t taken = 0;
  for (const sched::Placement& worker : workers) {
    const auto node = cluster.find(worker.node);
    if (node == cluster.end() || !node->second.schedulable ||
        !node->second.has_room(tenant, worker.allocation)) {
      break;
    }
    node->second.take(tenant, worker.allocation);
    ++taken;
  }
  for (const sched::Placement& worker : workers.first(taken)) {
    cluster.at(worker.node).release(worker.allocation);
  }
  return taken == workers.size();
}

bool commit_run(Step step, JobControl& control, const sched::Start& start) {
  if (!control.queued || control.run || std::ssize(start.workers) != control.job.spec->workers ||
      !has_room(step.state.cluster, control.job.tenant, start.workers)) {
    return false;
  }
  start_run(step, control, start.workers);
  return true;
}

bool commit_replica(Step step, const sched::Start& start) {
  State& state = step.state;
  const auto wanted = state.wanted_replicas.find(ReplicaId{start.work.value});
  if (wanted == state.wanted_replicas.end() || start.workers.size() != 1) {
    return false;
  }
  const EndpointControl& control = state.endpoints.at(state.revision_owners.at(wanted->second));
  if (!has_room(state.cluster, control.endpoint.tenant, start.workers)) {
    return false;
  }
  if (!start.resumes) {
    create_replica(step, wanted->first, start.workers.front());
    return true;
  }
  const auto parked = control.replicas.find(ReplicaId{start.resumes->value});
  if (parked == control.replicas.end() || parked->second.state != ReplicaState::Parked ||
      parked->second.revision != wanted->second || parked->second.node != start.workers.front().node) {
    return false;
  }
  resume_replica(step, wanted->first, parked->first, start.workers.front());
  return true;
}

}  // namespace

int apply(Step step, const sched::Plan& plan) {
  State& state = step.state;
  int refused = 0;
  for (const sched::Start& start : plan.starts) {
    const auto job = state.jobs.find(JobId{start.work.value});
    const bool committed =
        job != state.jobs.end() ? commit_run(step, job->second, start) : commit_replica(step, start);
    refused += committed ? 0 : 1;
  }
  for (const sched::Eviction& eviction : plan.evictions) {
    const auto job = state.jobs.find(JobId{eviction.work.value});
    if (job != state.jobs.end() && job->second.run) {
      stop_run(step, job->second, RunOutcome::Evicted, fmt::format("evicted: {}", to_text(eviction.cause)));
    } else if (const ReplicaId replica{eviction.work.value}; state.replica_owners.contains(replica)) {
      evict_replica(step, replica, eviction.cause);
    }
  }
  return refused;
}

}  // namespace stoker::control
