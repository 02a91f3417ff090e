#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/model/records.h"
#include "platform/store/database.h"

// Nodes, endpoints, revisions and replicas.
namespace stoker::store {

constexpr int kEndedReplicasKept = 100;  // for each endpoint

Result<StoredState> load_state(Database& database);

// All or none. What a user deployed, submitted or deleted, and a job's end, is safe from a power cut when
// this returns.
Result<> commit(Database& database, std::span<const Record> records);

Result<Revision> find_revision(Database& database, TenantId tenant, EndpointId endpoint, int number);
Result<std::optional<StartReport>> latest_start(Database& database, TenantId tenant, RevisionId revision);

struct EndedReplica {
  Replica replica;
  int revision_number = 0;
};

// The newest first.
Result<std::vector<EndedReplica>> ended_replicas(Database& database, TenantId tenant, EndpointId endpoint,
                                                 int limit);

}  // namespace stoker::store
