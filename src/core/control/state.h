#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "base/result.h"
#include "core/control/health.h"
#include "core/model/command.h"
#include "core/model/endpoint.h"
#include "core/model/records.h"
#include "core/model/route.h"
#include "core/model/settings.h"
#include "core/scale/replicas.h"
#include "core/sched/ledger.h"

// The control plane's memory. Each lifecycle in this folder takes an event as a function of a Step, which
// changes the state and adds effects; `settle` then works out what follows.
namespace stoker::control {

// Replicas that a revision wants and does not have.
struct Want {
  int count = 0;
  Time since;
  std::string reason;  // why they are not placed
};

struct EndpointControl {
  Endpoint endpoint;
  // The serving, the starting and the latest revision, and any that still has a replica.
  std::map<RevisionId, Revision> revisions;
  std::map<ReplicaId, Replica> replicas;  // that have not ended

  // None of the rest is stored.
  Load load;
  Health health;  // of the serving revision
  std::map<RevisionId, Want> wants;
  std::vector<scale::IdleReplica> spare;
  std::optional<Time> review_at;
  std::optional<Route> route;  // as the gateway last heard it

  const Revision* revision_in(RevisionState state) const;
  const Revision& latest_revision() const;
  const Revision& current_revision() const;  // the one that serves, or else the latest
  const TargetLoad* load_of(ReplicaId replica) const;
};

struct State {
  explicit State(std::uint64_t seed) : ids(seed) {}

  Result<EndpointId> id_of(TenantId tenant, const std::string& name) const;
  bool connected(NodeId node) const;
  bool nothing_runs() const { return replica_owners.empty(); }

  IdSource ids;
  SchedulerSettings settings;
  std::map<TenantId, Tenant> tenants;
  sched::Cluster cluster;
  std::map<RevisionId, std::map<NodeId, Template>> templates;
  std::map<EndpointId, EndpointControl> endpoints;
  std::map<std::pair<TenantId, std::string>, EndpointId> endpoint_names;
  std::map<ReplicaId, EndpointId> replica_owners;
  std::map<RevisionId, EndpointId> revision_owners;

  bool closing = false;          // no replica may start
  std::set<EndpointId> changed;  // since the last `settle`
  std::set<EndpointId> wanting;
  std::set<std::pair<Time, EndpointId>> reviews;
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

// The state after a restart. No node is connected yet, and each replica holds its allocation until its node
// says otherwise.
State restore(const StoredState& stored, std::uint64_t seed);

}  // namespace stoker::control
