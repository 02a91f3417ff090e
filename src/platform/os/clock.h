#pragma once

#include "base/units.h"

namespace stoker {

// The time of day when the process started, plus the time since. It never steps, so deadlines can rely on it.
Time now();

}  // namespace stoker
