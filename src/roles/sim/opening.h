#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/model/records.h"
#include "protocol/scenario.h"

namespace stoker::sim {

// A midnight, so that a time of day in a reason reads as the time since the start.
constexpr Time kScenarioStart{24h * 365 * 50};

// A scenario at its start, as a server would find it in its store. Tenants, nodes, endpoints and replicas are
// in the scenario's order. Of its jobs it has those that are running.
struct Opening {
  StoredState stored;
  std::map<std::string, TenantId> tenants;
  std::map<JobId, std::size_t> job_entries;  // positions in the scenario; no elements
};

// Fails if running work could not be where the scenario says.
Result<Opening> open_scenario(const scenario::Scenario& scenario);

JobSpec spec_of(const scenario::JobEntry& entry);

}  // namespace stoker::sim
