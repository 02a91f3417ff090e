#pragma once

#include <string>

#include "core/model/replica.h"
#include "core/model/sandbox.h"
#include "roles/keeper/process.h"

namespace stoker {

// Why a process ended that was not asked to, with its last words and the next step. The first line stands
// alone.
Exit explain_end(const ProcessEnd& end, const SandboxConfig& config, Bytes memory_cap, bool was_ready);

// `text`, and then the output if there is any.
std::string with_last_output(std::string text, const ProcessEnd& end);

}  // namespace stoker
