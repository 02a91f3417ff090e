#pragma once

#include "core/control/state.h"

namespace stoker::control {

// Follows the events since the last call, and the passing of time, to their consequences: scales the
// endpoints that they touched, places what is wanted, and updates routes. Returns when to call it again if
// nothing happens.
std::optional<Time> settle(Step step);

}  // namespace stoker::control
