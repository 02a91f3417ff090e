#pragma once

#include "core/control/state.h"

// Tells the scheduler which nodes would start some work sooner, because they have had its image, source or
// volumes, or hold its template. This is only a hint, and a restart forgets what nodes do not report again.
namespace stoker::control {

constexpr std::size_t kMaxDataKeysPerNode = 1000;

// For Work::data.
std::vector<std::string> data_keys(TenantId tenant, const Workload& workload);
std::string template_key(RevisionId revision);

void node_has_run(State& state, NodeId node, TenantId tenant, const Workload& workload);
void node_has_template(State& state, NodeId node, const Template& status);
void node_lost_template(State& state, NodeId node, RevisionId revision);

}  // namespace stoker::control
