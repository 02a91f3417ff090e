#pragma once

#include <optional>
#include <string>

#include "base/result.h"
#include "core/sched/ledger.h"

namespace stoker::sched::inline endpoints_only {

// The allocation that `request` would get on one node, if it fits both as the node is `now` and as it will be
// `soon`. Shares go on the fullest GPUs that take them.
std::optional<Allocation> fit(const NodeLedger& now, const NodeLedger& soon, TenantId tenant,
                              const ResourceRequest& request);

// Fails with Unsatisfiable if no node could hold `request` even when empty. With no node at all, one may yet
// join.
Result<> check_satisfiable(const Cluster& cluster, const ResourceRequest& request);

// What the nodes lack now, in words.
std::string explain_wait(const Cluster& cluster, TenantId tenant, const ResourceRequest& request);

}  // namespace stoker::sched::inline endpoints_only
