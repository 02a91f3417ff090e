#pragma once

#include "core/control/state.h"

namespace stoker::control {

// Works out how many replicas each of an endpoint's revisions should have, winds down or claims the
// difference, and notes when to look again.
void review_endpoint(Step step, EndpointControl& control);

}  // namespace stoker::control
