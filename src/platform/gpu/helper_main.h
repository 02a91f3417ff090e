#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/result.h"

namespace stoker {

// The hidden subcommand as which the executable calls NVIDIA's libraries.
constexpr std::string_view kGpuHelperCommand = "gpu-helper";

// Takes the arguments after the subcommand. `serve BRIEF` answers an agent on descriptor 3, and does not
// return. `discover`, `sample`, `diagnose UUID` and `scrub UUID` do that once as an agent would, and print
// JSON.
Result<> run_gpu_helper(std::span<const std::string> arguments);

}  // namespace stoker
