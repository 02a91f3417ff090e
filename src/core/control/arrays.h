#pragma once

#include "core/control/state.h"

// An array's life. It makes its elements, which are jobs, as they are needed, and ends after the last.
namespace stoker::control {

constexpr int kMaxElementsWaiting = 64;  // of one array; enough to show the scheduler that it wants more

// After a change to it or to its elements. It may have ended since.
void review_array(Step step, JobId id);

}  // namespace stoker::control
