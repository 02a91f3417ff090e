#pragma once

#include <string>
#include <string_view>

#include "core/control/state.h"
#include "protocol/api.h"

// The control plane's state as the API shows it.
namespace stoker::api {

std::string url_of(std::string_view gateway_url, std::string_view tenant, std::string_view endpoint);
std::string describe_gpus(const Node& node, const Allocation& allocation);

// Its state, and the reason for that if there is one.
std::pair<EndpointState, std::string> condition_of(const control::State& state,
                                                   const control::EndpointControl& control, Time now);

// "2 replicas are parked on n1, and 1 replica is resuming on n2". Empty if none is parked, parking or
// resuming.
std::string describe_parking(const control::State& state, const control::EndpointControl& control);

NodeView view_of(const sched::NodeLedger& ledger);
ReplicaView view_of(const control::State& state, const Replica& replica, int revision_number);
RevisionView view_of(const control::State& state, const Revision& revision, Time now);
EndpointView view_of(const control::State& state, const control::EndpointControl& control,
                     std::string_view gateway_url, Time now);

}  // namespace stoker::api
