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

std::vector<const Replica*> EndpointControl::replicas_oldest_first() const {
  std::vector<const Replica*> ordered;
  ordered.reserve(replicas.size());
  for (const auto& [id, replica] : replicas) {
    ordered.push_back(&replica);
  }
  std::ranges::sort(ordered, {},
                    [](const Replica* replica) { return std::pair(replica->created, replica->id); });
  return ordered;
}

std::vector<std::string> NodeContents::strained() const {
  std::vector<std::string> uuids;
  uuids.reserve(strains.size());
  for (const auto& [uuid, strain] : strains) {
    uuids.push_back(uuid);
  }
  return uuids;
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

std::optional<TenantId> State::tenant_of(NodeId node, ReplicaId replica) const {
  const auto held = contents.find(node);
  if (held == contents.end() || !held->second.replicas.contains(replica)) {
    return std::nullopt;
  }
  if (const auto worker = workers.find(replica); worker != workers.end()) {
    return jobs.at(worker->second.job).job.tenant;
  }
  return endpoints.at(replica_owners.at(replica)).endpoint.tenant;
}

}  // namespace stoker::control
