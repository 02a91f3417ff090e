#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/sched/ledger.h"

namespace stoker::sched::inline endpoints_only {

// Replicas that one revision wants.
struct Demand {
  RevisionId revision;
  TenantId tenant;
  ResourceRequest request;
  int count = 1;
  std::set<NodeId> nodes_with_template;
};

// A replica and what it holds.
struct Holder {
  ReplicaId replica;
  TenantId tenant;
  NodeId node;
  Allocation allocation;
  RevisionId yields_only_to;  // if set, no other revision may have it stopped
};

struct Question {
  std::vector<Demand> demands;   // the first has first pick
  std::vector<Holder> leaving;   // already on their way out
  std::vector<Holder> yielding;  // may be stopped to make room, the first most readily
};

struct Placement {
  RevisionId revision;
  NodeId node;
  Allocation allocation;
};

struct Wait {
  RevisionId revision;
  std::string reason;
};

// A proposal. Nothing is true until the applier has checked it.
struct Plan {
  std::vector<Placement> placements;
  std::vector<ReplicaId> stops;
  std::vector<Wait> waits;
};

// Places what fits. For what does not, it stops the least that makes room, or nothing if that would not help,
// and keeps that room from later demands.
Plan make_plan(const Cluster& cluster, const Question& question);

}  // namespace stoker::sched::inline endpoints_only
