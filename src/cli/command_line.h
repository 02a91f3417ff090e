#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace stoker::cli {

// Runs the command that the arguments name, from argv[1] on.
Result<> run_command_line(const std::vector<std::string>& arguments);

}  // namespace stoker::cli
