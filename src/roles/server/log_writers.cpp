#include "roles/server/log_writers.h"

#include <algorithm>

#include "platform/store/account_store.h"
#include "platform/store/job_store.h"

namespace stoker {
namespace {

constexpr std::size_t kMaxKnown = 100'000;

// By the store, since lines may arrive after their replica's exit.
Result<bool> has_run(Database& database, NodeId node, TenantId tenant, OwnerId owner) {
  if (TRY(store::has_had_replica(database, node, tenant, EndpointId{owner.value}))) {
    return true;
  }
  for (const Run& run : TRY(store::runs_of(database, tenant, JobId{owner.value}))) {
    if (std::ranges::find(run.workers, node, &Worker::node) != run.workers.end()) {
      return true;
    }
  }
  return false;
}

}  // namespace

Result<bool> LogWriters::may_write(NodeId node, TenantId tenant, OwnerId owner) {
  if (known_.contains({node, tenant, owner})) {
    return true;
  }
  if (!TRY(has_run(database_, node, tenant, owner))) {
    return false;
  }
  if (known_.size() == kMaxKnown) {
    known_.clear();
  }
  known_.emplace(node, tenant, owner);
  return true;
}

}  // namespace stoker
