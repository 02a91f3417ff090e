#include "core/control/allocations.h"
#include "core/control/claims.h"
#include "core/control/job_queue.h"
#include "core/control/nodes.h"
#include "core/control/runs.h"
#include "core/control/state.h"

namespace stoker::control {
namespace {

void restore_endpoints(State& state, const StoredState& stored) {
  for (const Endpoint& endpoint : stored.endpoints) {
    state.endpoints[endpoint.id].endpoint = endpoint;
    state.endpoint_names[{endpoint.tenant, endpoint.name}] = endpoint.id;
    state.changed.insert(endpoint.id);
  }
  for (const Revision& revision : stored.revisions) {
    state.endpoints.at(revision.endpoint).revisions.emplace(revision.id, revision);
    state.revision_owners[revision.id] = revision.endpoint;
  }
  for (const Replica& replica : stored.replicas) {
    state.endpoints.at(replica.endpoint).replicas.emplace(replica.id, replica);
    state.replica_owners[replica.id] = replica.endpoint;
    take(state, {replica.id, replica.tenant, replica.node, replica.allocation});
  }
  for (auto& [id, control] : state.endpoints) {
    adopt_replicas(state, control);
  }
}

void restore_jobs(State& state, const StoredState& stored) {
  state.last_job_number = stored.last_job_number;
  for (const Job& job : stored.jobs) {
    // With no clock here, the first `settle` lets in those whose back-off is over.
    admit(state, add_job(state, job), Time::min());
  }
  for (const Run& run : stored.runs) {
    adopt_run(state, state.jobs.at(run.job), run);
  }
}

}  // namespace

State restore(const StoredState& stored, std::uint64_t seed) {
  State state(seed);
  for (const Tenant& tenant : stored.tenants) {
    state.tenants.emplace(tenant.id, tenant);
    state.scheduler.set_tenant(tenant);
  }
  for (const Quarantine& quarantine : stored.quarantines) {
    state.quarantines.emplace(quarantine.uuid, quarantine);
  }
  for (const Node& node : stored.nodes) {
    put_node(state, node, false);
  }
  restore_endpoints(state, stored);
  restore_jobs(state, stored);
  for (const RecentUse& use : stored.recent_use) {
    if (state.tenants.contains(use.tenant)) {
      state.scheduler.set_recent_use(use.tenant, use.gpus, use.as_of);
    }
  }
  return state;
}

}  // namespace stoker::control
