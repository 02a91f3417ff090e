#pragma once

#include "core/control/state.h"

namespace stoker::control {

// Follows the events since the last call, and the passing of time, to their consequences: scales the
// endpoints and fills the arrays that they touched, carries out the scheduler's plan, and updates routes.
// Returns when to call it again if nothing happens, which may be now.
std::optional<Time> settle(Step step);

}  // namespace stoker::control
