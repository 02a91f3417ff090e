#pragma once

#include "core/model/command.h"
#include "core/model/sandbox.h"
#include "platform/blob/source_tree.h"
#include "roles/agent/machine.h"

// Turns a spec into a sandbox's folder: its root, its mounts and its keeper's orders. These block.
namespace stoker {

// What an endpoint's replica and a job's worker both need of a sandbox.
struct Occupant {
  Tenant tenant;
  OwnerId owner;
  std::string hostname;
  Workload workload;
  Allocation allocation;

  static Occupant of(const StartReplica& start);
  static Occupant of(const StartWorker& start);
};

// Where the image's Python environment is, or will be once it is built. None if the image has no steps.
std::optional<Path> environment_folder(const Machine& machine, const Occupant& occupant);

// Where this tenant's builds work.
Path workshop_folder(const Machine& machine, TenantId tenant);

// For the replicas of `start`'s revision, or for one worker. Its environment must have been built.
Result<SandboxConfig> set_up_sandbox(const Machine& machine, SandboxId id, const StartReplica& start,
                                     const FetchBlob& fetch);
Result<SandboxConfig> set_up_sandbox(const Machine& machine, SandboxId id, const StartWorker& start,
                                     const FetchBlob& fetch);

// To build the occupant's environment, as a draft in the workshop that is named by `id`.
Result<SandboxConfig> set_up_build_sandbox(const Machine& machine, SandboxId id, const Occupant& occupant);

}  // namespace stoker
