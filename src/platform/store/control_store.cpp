#include "platform/store/control_store.h"

#include <algorithm>

#include "platform/store/account_store.h"
#include "platform/store/job_store.h"
#include "platform/store/log_store.h"
#include "protocol/json.h"
#include "protocol/spec_json.h"

// In the order that read_revision and read_replica expect.
#define REVISION_COLUMNS "id, tenant_id, endpoint_id, number, spec_json, created, state, failure"
#define REPLICA_COLUMNS                                                                                  \
  "id, tenant_id, endpoint_id, revision_id, node_id, allocation_json, state, created, pid, start_json, " \
  "exit_json, parking_json"

namespace stoker::store {
namespace {

template <typename T>
SqlValue json_or_null(const std::optional<T>& value) {
  return value ? SqlValue(to_json(*value)) : SqlValue();
}

template <typename T>
Result<std::optional<T>> read_optional(const SqlValue& value) {
  if (value.is_null()) {
    return std::nullopt;
  }
  return TRY(from_json<T>(value.text()));
}

Result<Revision> read_revision(const Row& row) {
  Revision revision{{row[0].number()}, {row[1].number()}, {row[2].number()}, row[3].small_number()};
  revision.spec = TRY(spec_from_json(row[4].text()).context("a stored spec"));
  revision.created = row[5].time();
  revision.state = TRY(enum_from_name<RevisionState>(row[6].text()));
  revision.failure = row[7].text();
  return revision;
}

Result<Replica> read_replica(const Row& row) {
  Replica replica{
      {row[0].number()}, {row[1].number()}, {row[2].number()}, {row[3].number()}, {row[4].number()}};
  replica.allocation = TRY(from_json<Allocation>(row[5].text()));
  replica.state = TRY(enum_from_name<ReplicaState>(row[6].text()));
  replica.created = row[7].time();
  replica.pid = row[8].small_number();
  replica.start = TRY(read_optional<StartReport>(row[9]));
  replica.exit = TRY(read_optional<Exit>(row[10]));
  replica.parking = TRY(read_optional<Parking>(row[11]));
  return replica;
}

Result<> write(Database& database, const Node& node) {
  TRY(
      database.run("INSERT INTO nodes (id, node_json) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET "
                   "node_json = excluded.node_json",
                   {node.id, to_json(node)}));
  return {};
}

Result<> write(Database& database, const Endpoint& endpoint) {
  TRY(database.run(
      "INSERT INTO endpoints (id, tenant_id, name, created, deleting) VALUES ($1, $2, $3, $4, $5) "
      "ON CONFLICT (id) DO UPDATE SET deleting = excluded.deleting WHERE endpoints.tenant_id = "
      "excluded.tenant_id",
      {endpoint.id, endpoint.tenant, endpoint.name, endpoint.created, endpoint.deleting}));
  return {};
}

Result<> write(Database& database, const Revision& revision) {
  TRY(database.run("INSERT INTO revisions (" REVISION_COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8) "
                   "ON CONFLICT (id) DO UPDATE SET state = excluded.state, failure = excluded.failure "
                   "WHERE revisions.tenant_id = excluded.tenant_id",
                   {revision.id, revision.tenant, revision.endpoint, revision.number,
                    spec_to_json(revision.spec), revision.created, enum_name(revision.state),
                    revision.failure}));
  return {};
}

Result<> write(Database& database, const Replica& replica) {
  TRY(database.run("INSERT INTO replicas (" REPLICA_COLUMNS
                   ", ended) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13) "
                   "ON CONFLICT (id) DO UPDATE SET state = excluded.state, pid = excluded.pid, start_json = "
                   "excluded.start_json, allocation_json = excluded.allocation_json, parking_json = "
                   "excluded.parking_json, "
                   "exit_json = excluded.exit_json, ended = excluded.ended "
                   "WHERE replicas.tenant_id = excluded.tenant_id AND replicas.ended IS NULL",
                   {replica.id, replica.tenant, replica.endpoint, replica.revision, replica.node,
                    to_json(replica.allocation), enum_name(replica.state), replica.created, replica.pid,
                    json_or_null(replica.start), json_or_null(replica.exit), json_or_null(replica.parking),
                    replica.exit ? SqlValue(replica.exit->time) : SqlValue()}));
  if (replica.exit) {
    TRY(
        database.run("DELETE FROM replicas WHERE tenant_id = $1 AND endpoint_id = $2 AND ended <= (SELECT "
                     "ended FROM replicas "
                     "WHERE endpoint_id = $2 AND ended IS NOT NULL ORDER BY ended DESC LIMIT 1 OFFSET $3)",
                     {replica.tenant, replica.endpoint, kEndedReplicasKept}));
  }
  return {};
}

Result<> write(Database& database, const DeletedEndpoint& deleted) {
  TRY(database.run("DELETE FROM endpoints WHERE tenant_id = $1 AND id = $2",
                   {deleted.tenant, deleted.endpoint}));
  return shorten_log(database, deleted.tenant, as_owner(deleted.endpoint), Bytes{});
}

Result<> write(Database& database, const Quarantine& quarantine) {
  TRY(database.run(
      "INSERT INTO quarantines (gpu, node_id, reason, since) VALUES ($1, $2, $3, $4) ON CONFLICT (gpu) DO "
      "UPDATE SET node_id = excluded.node_id, reason = excluded.reason, since = excluded.since",
      {quarantine.uuid, quarantine.node, quarantine.reason, quarantine.since}));
  return {};
}

Result<> write(Database& database, const ReleasedGpu& released) {
  TRY(database.run("DELETE FROM quarantines WHERE gpu = $1", {released.uuid}));
  return {};
}

// A start must not wait for the disk, and nothing that runs outlives its machine's power.
bool can_do_without_flush(const Record& record) {
  if (const auto* job = std::get_if<Job>(&record)) {
    return job->state == JobState::Running || job->state == JobState::Stopping;
  }
  return std::holds_alternative<Replica>(record) || std::holds_alternative<Run>(record) ||
         std::holds_alternative<ChangedWorker>(record) || std::holds_alternative<RecentUse>(record);
}

}  // namespace

Result<StoredState> load_state(Database& database) {
  StoredState state;
  state.tenants = TRY(load_tenants(database));
  for (const Row& row : TRY(database.run("SELECT node_json FROM nodes"))) {
    state.nodes.push_back(TRY(from_json<Node>(row[0].text())));
  }
  for (const Row& row : TRY(database.run("SELECT id, tenant_id, name, created, deleting FROM endpoints"))) {
    state.endpoints.push_back(
        {{row[0].number()}, {row[1].number()}, row[2].text(), row[3].time(), row[4].number() != 0});
  }
  constexpr std::string_view kNeededRevisions =
      "SELECT " REVISION_COLUMNS
      " FROM revisions WHERE state IN ('starting', 'serving') "
      "OR number = (SELECT MAX(number) FROM revisions AS others WHERE others.endpoint_id = "
      "revisions.endpoint_id) "
      "OR id IN (SELECT revision_id FROM replicas WHERE ended IS NULL)";
  for (const Row& row : TRY(database.run(kNeededRevisions))) {
    state.revisions.push_back(TRY(read_revision(row)));
  }
  for (const Row& row : TRY(database.run("SELECT " REPLICA_COLUMNS " FROM replicas WHERE ended IS NULL"))) {
    state.replicas.push_back(TRY(read_replica(row)));
  }
  for (const Row& row : TRY(database.run("SELECT gpu, node_id, reason, since FROM quarantines"))) {
    state.quarantines.push_back({row[0].text(), {row[1].number()}, row[2].text(), row[3].time()});
  }
  TRY(load_jobs(database, state));
  return state;
}

Result<> commit(Database& database, std::span<const Record> records) {
  const bool flush = !std::ranges::all_of(records, can_do_without_flush);
  return database.transaction(flush ? Durability::PowerCut : Durability::ProcessCrash, [&]() -> Result<> {
    for (const Record& record : records) {
      TRY(std::visit([&](const auto& object) { return write(database, object); }, record));
    }
    return {};
  });
}

Result<Revision> find_revision(Database& database, TenantId tenant, EndpointId endpoint, int number) {
  const std::vector<Row> rows = TRY(database.run(
      "SELECT " REVISION_COLUMNS " FROM revisions WHERE tenant_id = $1 AND endpoint_id = $2 AND number = $3",
      {tenant, endpoint, number}));
  if (rows.empty()) {
    return fail(ErrorCode::NotFound, "the endpoint has no revision {}", number);
  }
  return read_revision(rows[0]);
}

Result<std::optional<StartReport>> latest_start(Database& database, TenantId tenant, RevisionId revision) {
  const std::vector<Row> rows =
      TRY(database.run("SELECT start_json FROM replicas WHERE tenant_id = $1 AND revision_id = $2 "
                       "AND start_json IS NOT NULL ORDER BY created DESC LIMIT 1",
                       {tenant, revision}));
  return read_optional<StartReport>(rows.empty() ? SqlValue() : rows[0][0]);
}

Result<std::vector<EndedReplica>> ended_replicas(Database& database, TenantId tenant, EndpointId endpoint,
                                                 int limit) {
  constexpr std::string_view kQuery =
      "SELECT " REPLICA_COLUMNS
      ", (SELECT number FROM revisions WHERE revisions.id = revision_id) FROM replicas "
      "WHERE tenant_id = $1 AND endpoint_id = $2 AND ended IS NOT NULL ORDER BY ended DESC LIMIT $3";
  std::vector<EndedReplica> ended;
  for (const Row& row : TRY(database.run(kQuery, {tenant, endpoint, limit}))) {
    ended.push_back({TRY(read_replica(row)), row.back().small_number()});
  }
  return ended;
}

}  // namespace stoker::store
