#pragma once

#include "core/control/state.h"
#include "core/sched/endpoint_plan.h"

namespace stoker::control {

// The only way to an allocation. It checks each part of a plan against the state as it is now, and commits
// those that hold, so a stale or wrong plan overcommits nothing. Returns how many placements it refused.
int apply(Step step, const sched::Plan& plan);

}  // namespace stoker::control
