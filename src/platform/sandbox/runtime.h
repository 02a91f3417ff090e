#pragma once

#include <sys/types.h>

#include "core/model/sandbox.h"
#include "platform/sandbox/sandbox_folder.h"

namespace stoker {

// Has the OCI runtime start the sandbox's init, with `init_socket` as its descriptor 3, and returns its pid.
//
// The caller must have one thread. It moves to a mount namespace of its own, so that no mount outlives it,
// and becomes init's parent.
Result<pid_t> launch_sandbox(const SandboxConfig& sandbox, const SandboxFolder& folder,
                             const Fd& init_socket);

}  // namespace stoker
