#pragma once

#include "core/control/state.h"
#include "protocol/scenario.h"

namespace stoker::api {

// The cluster at this moment, without commands, variables or labels. It assumes that a job runs to its
// time_limit, or else for ever, and that an endpoint keeps its present calls.
scenario::Scenario export_scenario(const control::State& state, Time now);

}  // namespace stoker::api
