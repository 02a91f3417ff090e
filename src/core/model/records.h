#pragma once

#include <variant>
#include <vector>

#include "core/model/endpoint.h"
#include "core/model/gpu_health.h"
#include "core/model/job.h"
#include "core/model/node.h"
#include "core/model/replica.h"
#include "core/model/tenant.h"

namespace stoker {

// It goes with its revisions, replicas and logs.
struct DeletedEndpoint {
  TenantId tenant;
  EndpointId endpoint;
};

// Apart from its run, so that a report on one worker does not write them all.
struct ChangedWorker {
  JobId job;
  int attempt = 0;
  int rank = 0;
  Worker worker;
};

struct RecentUse {
  TenantId tenant;
  double gpus = 0;  // averaged over the half-life
  Time as_of;
};

struct ReleasedGpu {
  std::string uuid;
};

// One change to what the control plane stores: the object as it now is.
using Record = std::variant<Node, Endpoint, Revision, Replica, DeletedEndpoint, Job, Run, ChangedWorker,
                            RecentUse, Quarantine, ReleasedGpu>;

// What the control plane needs to go on after a restart.
struct StoredState {
  std::vector<Tenant> tenants;
  std::vector<Node> nodes;
  std::vector<Endpoint> endpoints;
  std::vector<Revision> revisions;  // serving, starting, latest, or with a replica below
  std::vector<Replica> replicas;    // not ended
  std::vector<Job> jobs;            // not ended; oldest first, and an array before its elements
  std::vector<Run> runs;            // not ended
  std::int64_t last_job_number = 0;
  std::vector<RecentUse> recent_use;
  std::vector<Quarantine> quarantines;
};

}  // namespace stoker
