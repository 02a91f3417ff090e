#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/result.h"
#include "core/control/health.h"
#include "core/control/park_record.h"
#include "core/model/command.h"
#include "core/model/endpoint.h"
#include "core/model/records.h"
#include "core/model/route.h"
#include "core/model/settings.h"
#include "core/scale/replicas.h"
#include "core/sched/ledger.h"
#include "core/sched/scheduler.h"

// The control plane's memory. Each lifecycle in this folder takes an event as a function of a Step, which
// changes the state and adds effects; `settle` then works out what follows.
namespace stoker::control {

// The scheduler knows a replica or a job by the same id.
constexpr sched::WorkId as_work(ReplicaId id) {
  return {id.value};
}
constexpr sched::WorkId as_work(JobId id) {
  return {id.value};
}

// Replicas that a revision wants and does not have.
struct Want {
  std::vector<ReplicaId> replicas;  // oldest first; never empty
  Time since;
};

// What the scheduler was last told of a replica, wanted or placed.
struct Claim {
  sched::Rank rank;
  std::optional<Time> idle_since;
};

struct EndpointControl {
  Endpoint endpoint;
  // The serving, the starting and the latest revision, and any that still has a replica.
  std::map<RevisionId, Revision> revisions;
  std::map<ReplicaId, Replica> replicas;  // that have not ended

  // None of the rest is stored.
  Load load;
  Health health;                      // of the serving revision
  ParkRecord park;                    // likewise
  std::string last_without_room;      // why the latest replica that was to park found no memory
  std::optional<Bytes> last_gpu_use;  // of that replica
  // Once they are drained; and since when each has waited for memory to park in.
  std::map<ReplicaId, std::optional<Time>> to_park;
  std::set<ReplicaId> moving;  // that are resuming on another GPU
  std::map<RevisionId, Want> wants;
  std::map<ReplicaId, Claim> claims;
  std::map<ReplicaId, Time> drain_deadlines;     // of those that were evicted
  std::map<ReplicaId, std::string> stop_causes;  // likewise
  std::vector<scale::IdleReplica> spare;
  std::optional<Time> review_at;
  std::optional<Route> route;  // as the gateway last heard it

  const Revision* revision_in(RevisionState state) const;
  const Revision& latest_revision() const;
  const Revision& current_revision() const;  // the one that serves, or else the latest
  const TargetLoad* load_of(ReplicaId replica) const;
  std::vector<const Replica*> replicas_oldest_first() const;
};

struct JobControl {
  Job job;
  std::optional<Run> run;

  // None of the rest is stored.
  bool queued = false;  // the scheduler knows it
  int workers_starting = 0;
  int workers_left = 0;
  std::optional<Time> review_at;
  std::set<JobId> dependants;
  std::map<int, JobId> elements;  // of an array: those that are made and have not ended, by index
  int elements_placed = 0;
};

struct WorkerPlace {
  JobId job;
  int rank = 0;
};

// What is on a node, so that its events need not look anywhere else.
struct NodeContents {
  std::set<ReplicaId> replicas;  // workers too
  std::set<RevisionId> templates;
  std::deque<std::string> data;  // see locality.h; the oldest first

  GpuReadings readings;
  Time read_at;
  std::map<std::string, std::string> strains;  // by GPU, why placement avoids it
  bool moves_fail = false;                     // its driver did not resume a replica on another GPU

  std::vector<std::string> strained() const;
};

struct State {
  explicit State(std::uint64_t seed) : ids(seed) {}

  Result<EndpointId> id_of(TenantId tenant, const std::string& name) const;
  bool connected(NodeId node) const;
  bool nothing_runs() const { return replica_owners.empty() && workers.empty(); }

  // Whose replica or worker this is, if it is on that node and has not ended.
  std::optional<TenantId> tenant_of(NodeId node, ReplicaId replica) const;

  IdSource ids;
  SchedulerSettings settings;
  sched::Scheduler scheduler;
  std::map<TenantId, Tenant> tenants;
  sched::Cluster cluster;  // kept apart from the scheduler's own books, to check its plans
  std::unordered_map<NodeId, NodeContents> contents;
  std::map<std::string, Gpu> gpu_models;          // one GPU of each that a node has reported
  std::map<std::string, Quarantine> quarantines;  // by GPU

  std::map<EndpointId, EndpointControl> endpoints;
  std::map<std::pair<TenantId, std::string>, EndpointId> endpoint_names;
  std::map<ReplicaId, EndpointId> replica_owners;
  std::map<ReplicaId, RevisionId> wanted_replicas;
  std::map<RevisionId, EndpointId> revision_owners;
  std::map<RevisionId, std::map<NodeId, Template>> templates;
  std::map<RevisionId, std::set<NodeId>> revision_nodes;  // that may have its files
  std::set<EndpointId> unsatisfiable;                     // until a node joins that could hold a replica

  std::unordered_map<JobId, JobControl> jobs;                 // that have not ended
  std::map<std::pair<TenantId, std::string>, int> job_names;  // how many of those have each; no elements
  std::map<TenantId, int> job_counts;                         // likewise
  std::unordered_map<ReplicaId, WorkerPlace> workers;         // that have not ended
  std::set<int> gangs;                                        // numbers in use
  int last_gang = 0;
  std::int64_t last_job_number = 0;

  bool closing = false;  // nothing may start

  // What `settle` has yet to look at, and what it will when its time comes.
  std::set<EndpointId> changed;
  std::set<JobId> changed_arrays;
  std::set<TenantId> changed_use;
  std::set<std::pair<Time, EndpointId>> reviews;
  std::set<std::pair<Time, JobId>> job_reviews;
};

// A role commits `records` in one transaction, and only then carries out the rest.
struct Effects {
  struct Note {
    TenantId tenant;
    OwnerId owner;
    std::string text;
  };

  std::vector<Record> records;
  std::vector<std::pair<NodeId, NodeCommand>> commands;
  std::vector<std::pair<ReplicaId, std::string>> exit_causes;
  std::map<EndpointId, std::optional<Route>> routes;  // none: the endpoint is gone
  std::vector<Note> notes;                            // for endpoints' and jobs' logs
  std::set<OwnerId> changed;
};

struct Step {
  State& state;
  Effects& effects;
  Time now;
};

// The state after a restart. No node is connected yet, and each replica and worker holds its allocation
// until its node says otherwise.
State restore(const StoredState& stored, std::uint64_t seed);

}  // namespace stoker::control
