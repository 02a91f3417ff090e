#pragma once

#include "core/control/state.h"

namespace stoker::control {

constexpr std::string_view kUnsatisfiable = "unsatisfiable";  // a Refusal's code

// What the gateway should know of this endpoint now.
Route route_of(const State& state, const EndpointControl& control, Time now);

// Why its serving revision cannot start a replica, or it has no such revision and none is coming.
std::optional<Refusal> refusal_of(const State& state, const EndpointControl& control, Time now);

}  // namespace stoker::control
