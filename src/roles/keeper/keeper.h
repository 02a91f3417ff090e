#pragma once

#include "base/result.h"
#include "platform/os/file.h"

namespace stoker {

// `stoker keeper FOLDER`: runs the sandbox that the agent described in `folder`, and returns once that
// sandbox is gone and the agent has heard all about it.
Result<> run_keeper(const Path& folder);

}  // namespace stoker
