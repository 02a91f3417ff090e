#pragma once

#include "core/model/command.h"
#include "core/model/sandbox.h"
#include "platform/blob/source_tree.h"
#include "roles/agent/machine.h"

// Turns a spec into a sandbox's folder: its root, its mounts and its keeper's orders. These block.
namespace stoker {

// Where the image's Python environment is, or will be once it is built. None if the image has no steps.
std::optional<Path> environment_folder(const Machine& machine, const StartReplica& start);

// Where this tenant's builds work.
Path workshop_folder(const Machine& machine, TenantId tenant);

// For the replicas of `start`'s revision. Its environment must have been built.
Result<SandboxConfig> set_up_sandbox(const Machine& machine, SandboxId id, const StartReplica& start,
                                     const FetchBlob& fetch);

// To build `start`'s environment, as a draft in the workshop that is named by `id`.
Result<SandboxConfig> set_up_build_sandbox(const Machine& machine, SandboxId id, const StartReplica& start);

}  // namespace stoker
