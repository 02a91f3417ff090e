#pragma once

#include <span>
#include <string>

#include "platform/gpu/discovery.h"

namespace stoker {

// Does `discover`, `sample`, `diagnose UUID` or `scrub UUID` through an agent's own code, to try that on a
// machine where no agent can run. Gives JSON.
Result<std::string> probe_gpus(std::span<const std::string> arguments, const DriverPlaces& places = {});

}  // namespace stoker
