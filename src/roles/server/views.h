#pragma once

#include <string>
#include <string_view>

#include "core/control/state.h"
#include "protocol/api.h"

// The control plane's state as the API shows it.
namespace stoker::api {

std::string url_of(std::string_view gateway_url, std::string_view tenant, std::string_view endpoint);

NodeView view_of(const sched::NodeLedger& ledger);
ReplicaView view_of(const control::State& state, const Replica& replica, int revision_number);
RevisionView view_of(const control::State& state, const Revision& revision);
EndpointView view_of(const control::State& state, const control::EndpointControl& control,
                     std::string_view gateway_url, Time now);

}  // namespace stoker::api
