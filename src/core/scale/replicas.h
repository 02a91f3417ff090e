#pragma once

#include <optional>
#include <vector>

#include "base/id.h"
#include "core/model/spec.h"

namespace stoker::scale {

constexpr Duration kAutoKeepWarm = 60s;

struct IdleReplica {
  ReplicaId replica;
  Time since;
};

// One revision's replicas that are starting or ready, and the calls that are theirs to take.
struct Usage {
  int replicas = 0;
  int queued = 0;
  int in_flight = 0;
  std::vector<IdleReplica> idle;
};

struct Decision {
  int start = 0;
  std::vector<ReplicaId> stop;
  std::vector<IdleReplica> spare;  // kept warm for now, but above min_replicas
  std::optional<Time> review_at;   // when the same usage would give another decision
};

// Wants a slot for every call, and lets go of a replica that has been idle for `keep_warm`.
Decision decide(const ScalePolicy& policy, int concurrency, Usage usage, Time now);

}  // namespace stoker::scale
