#include "core/control/state.h"

#include <algorithm>

namespace stoker::control {

const Revision* EndpointControl::revision_in(RevisionState state) const {
  for (const auto& [id, revision] : revisions) {
    if (revision.state == state) {
      return &revision;
    }
  }
  return nullptr;
}

const Revision& EndpointControl::latest_revision() const {
  CHECK(!revisions.empty());
  return std::ranges::max_element(revisions, {}, [](const auto& entry) { return entry.second.number; })
      ->second;
}

const Revision& EndpointControl::current_revision() const {
  const Revision* serving = revision_in(RevisionState::Serving);
  return serving != nullptr ? *serving : latest_revision();
}

const TargetLoad* EndpointControl::load_of(ReplicaId replica) const {
  const auto target = std::ranges::find(load.targets, replica, &TargetLoad::replica);
  return target == load.targets.end() ? nullptr : &*target;
}

Result<EndpointId> State::id_of(TenantId tenant, const std::string& name) const {
  if (const auto id = endpoint_names.find({tenant, name}); id != endpoint_names.end()) {
    return id->second;
  }
  return fail(ErrorCode::NotFound,
              "there is no endpoint named {:?}; `stoker endpoint list` shows those there are", name);
}

bool State::connected(NodeId node) const {
  return cluster.at(node).schedulable;
}

State restore(const StoredState& stored, std::uint64_t seed) {
  State state(seed);
  for (const Tenant& tenant : stored.tenants) {
    state.tenants.emplace(tenant.id, tenant);
  }
  for (const Node& node : stored.nodes) {
    state.cluster.emplace(node.id, node);
  }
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
    state.cluster.at(replica.node).take(replica.tenant, replica.allocation);
  }
  return state;
}

}  // namespace stoker::control
