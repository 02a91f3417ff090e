#pragma once

#include "core/control/state.h"
#include "core/sched/plan.h"

namespace stoker::control {

// The only way to an allocation. It checks each start of a plan against the state as it is now, and commits
// those that hold, each whole or not at all, so a wrong plan overcommits nothing. Returns how many it
// refused.
int apply(Step step, const sched::Plan& plan);

}  // namespace stoker::control
