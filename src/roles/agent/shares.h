#pragma once

#include "core/model/resources.h"
#include "core/model/sandbox.h"
#include "platform/os/process.h"
#include "roles/agent/machine.h"

// Puts the shim that caps a share into sandboxes, and keeps the files from which it reads each replica's
// caps. None does anything unless the allocation has a share of a real GPU. Each may be repeated.
namespace stoker::shares {

// While the sandbox is set up, once its root exists.
Result<> equip(const Machine& machine, SandboxConfig& config, const Allocation& allocation);

// Before a replica starts, which may be before its sandbox is set up. Returns the variables that it needs.
Result<Environment> open(const Machine& machine, SandboxId sandbox, ReplicaId replica, uid_t owner,
                         const Allocation& allocation);

// Before a parked replica resumes, perhaps on another GPU.
Result<> move(const Machine& machine, SandboxId sandbox, ReplicaId replica, const Allocation& allocation);

// Once it has ended.
void close(const Machine& machine, SandboxId sandbox, ReplicaId replica);

// The most that NVML may show for a replica that keeps to its cap, with that many processes on the GPU. The
// driver takes memory for each that the shim cannot see, such as for kernels that it loads on first use.
Bytes tolerated(const Gpu& gpu, const GpuGrant& grant, int processes);

}  // namespace stoker::shares
